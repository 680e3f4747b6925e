site_name: bayes-damdp
theme:
  name: material
  font: false  # nothing is fetched from another host
  features: [content.code.copy, navigation.footer, navigation.sections, navigation.top, search.highlight, toc.follow]
extra_css: [manual.css]
use_directory_urls: false  # so site/index.html opens without a server
hooks: [docs/hooks/pages.py]
exclude_docs: hooks/
markdown_extensions:
  - admonition
  - pymdownx.highlight: {pygments_lang_class: true}
  - pymdownx.superfences
  - toc: {permalink: true, toc_depth: 2}
strict: true
validation:
  omitted_files: warn
  unrecognized_links: warn
  anchors: warn
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [.]
          options:
            docstring_style: numpy
            extensions: [docs/hooks/parameters.py]
            # griffe cannot see the signature of a NamedTuple, which every prior is.
            docstring_options: {warn_missing_types: false, warn_unknown_params: false}
            show_source: false
            show_root_heading: true
            show_root_full_path: false
            show_bases: false
            show_symbol_type_heading: true
            show_labels: false
            docstring_section_style: list
            separate_signature: true
            line_length: 100
            merge_init_into_class: true
            inherited_members: true
nav:
  - Home: index.md
  - Start: [quickstart.md, concepts.md]
  - Tutorials: [tutorial-log.md, tutorial-regret.md, tutorial-prior.md]
  - Describe a problem: [declaring.md, problem-files.md, large-graphs.md, factored.md, rddl.md]
  - Go further: [contexts.md, continuous.md, unknown-graph.md, drift.md, missing-states.md]
  - Learn and decide: [logs.md, recommending.md, own-loop.md, factored-learning.md]
  - Choose priors: [default-priors.md, swapping-a-prior.md, writing-a-prior.md]
  - Judge a posterior: [reading-the-report.md, arviz.md]
  - Experiments: [experiments.md, own-agent.md]
  - Applications: [supply-chain.md, wind.md, wind-data.md, wind-method.md]
  - Look up: [command-line.md, storage.md, performance.md]
  - Reference:
      - reference.md
      - Priors: reference/priors.md
      - Problems: reference/problems.md
      - Agents: reference/agents.md
      - Runs: reference/runs.md
      - Diagnostics: reference/diagnostics.md
      - Plots: reference/plot.md
      - Wind farms: reference/wind.md
  - Background: [papers.md, papers-figures.md, architecture.md]
