website:
  sidebar:
    contents:
      - text: Start here
        href: index.ipynb
      - section: The course
        contents: "[0-9]*.ipynb"
      - section: Further topics
        contents: topics/*.ipynb
      - section: Guides
        contents: guides/*.ipynb
      - section: The engine
        contents: engine
