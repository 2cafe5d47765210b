project:
  type: website
  output-dir: _docs

format:
  html:
    theme: default
    css: styles.css
    toc: true
    toc-depth: 2
    html-math-method: mathml
    filters: [offline.lua, lessons.lua]
    include-after-body: scrolling.html
    grid:
      sidebar-width: 270px
      body-width: 980px
      margin-width: 170px
      gutter-width: 1rem

website:
  title: soak_nb
  page-navigation: true
  search: true
  navbar:
    background: primary
  sidebar:
    style: floating
    collapse-level: 1

metadata-files: [sidebar.yml]
