name: conformance

on: [push, pull_request]

jobs:
  gate:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.12"
      # Pinned: the cases come from dtconform, and the right answers from torch.
      - run: pip install pytest torch==2.13.0 "$DTCONFORM"
        env:
          DTCONFORM: ${{ vars.DTCONFORM }} # a repository variable: dtconform's wheel, or its git URL with a tag
      - run: pytest --dtconform-run --dtconform-out=run --junitxml=junit.xml
      - uses: actions/upload-artifact@v4
        if: failure()
        with:
          name: conformance
          path: |
            run
            junit.xml
