"""What agents play against: true tables, Python simulators and Gymnasium."""
