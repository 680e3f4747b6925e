"""Table operations that are recorded before they run. Private to the planners."""
