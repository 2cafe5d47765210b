# The engine is for those who read the source, and would crowd out the manual in a search.
search: false
