website:
  sidebar:
    contents:
      - text: Start here
        href: index.ipynb
      - text: Recipes
        href: guides/recipes.ipynb
      - text: Arguments of soak and nested_cv
        href: guides/arguments.ipynb
      - text: Every public name
        href: guides/reference.ipynb
      - section: The course
        contents: "[0-9]*.ipynb"
      - section: More on tuning and testing
        contents:
          - topics/sealing.ipynb
          - topics/choosing.ipynb
          - topics/winners_luck.ipynb
          - topics/looking_again.ipynb
          - topics/reusing_rows.ipynb
          - topics/nested_result.ipynb
      - section: More on multi-site studies
        contents:
          - topics/estimates.ipynb
          - topics/across_subsets.ipynb
          - topics/calibration.ipynb
          - topics/adapting.ipynb
      - section: Worked examples
        contents:
          - guides/many_sites.ipynb
          - guides/by_year.ipynb
          - guides/groups.ipynb
          - guides/sample_size.ipynb
          - guides/digits.ipynb
      - section: Practical matters
        contents:
          - guides/inputs.ipynb
          - guides/files.ipynb
          - guides/long_runs.ipynb
          - guides/enough_data.ipynb
          - guides/limits.ipynb
          - guides/coming_from.ipynb
      - section: Methods and evidence
        contents:
          - guides/method.ipynb
          - guides/study_methods.ipynb
          - guides/calibration.ipynb
          - guides/benchmarks.ipynb
          - guides/references.ipynb
      - section: The engine
        contents: engine
