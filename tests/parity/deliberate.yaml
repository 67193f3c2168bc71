# Differences that the generator does not report. Each also stands in docs/compatibility.md.
#   - signature: a regular expression for the whole signature, as the report prints it
#     kinds:     a regular expression for the short names of resources.yaml (optional)
#     why:       the reason to differ
[]
