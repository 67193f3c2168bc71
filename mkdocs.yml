site_name: wherry
site_description: Kubernetes in Python
theme: {name: readthedocs, highlightjs: false}

# With `mkdocs build --strict`, each of these fails the build.
validation: {omitted_files: warn, absolute_links: warn, unrecognized_links: warn, anchors: warn}

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [src]
          options:
            show_root_heading: true
            show_root_full_path: false
            show_source: false
            show_bases: false
            inherited_members: true
            members_order: source
            merge_init_into_class: true
            filters: ["!^_"]

nav:
  - index.md
  - Tutorials:
      - tutorial-operator.md
      - tutorial-cluster.md
  - How-to guides:
      - python.md
      - pods.md
      - operators.md
      - exploring.md
      - what-if.md
      - explain.md
      - monitoring.md
      - backup.md
      - rootless.md
      - machines.md
      - availability.md
      - cloud.md
      - components.md
      - add-ons.md
  - Reference:
      - running.md
      - versions.md
      - api.md
      - nodes.md
      - storage.md
      - network.md
      - dns.md
      - ingress.md
      - gateway.md
      - controllers.md
      - security.md
      - compatibility.md
  - Design:
      - architecture.md
      - reliability.md
      - performance.md
      - contributing.md
