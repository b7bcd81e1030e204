# Lets Home Assistant add this repository to its app store.
name: edged
