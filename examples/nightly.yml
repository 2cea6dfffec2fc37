# For .github/workflows/ in a clone of dtconform. In the repository's settings, set Pages' source to GitHub Actions.
name: nightly

on:
  schedule:
    - cron: "17 2 * * *"
  workflow_dispatch:

# One night at a time, since each adds to the history of the last.
concurrency: nightly

permissions:
  contents: read

jobs:
  run:
    runs-on: ubuntu-latest
    outputs:
      site: ${{ steps.site.outcome }}
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.12"
      - run: pip install nox

      # A cache cannot be changed, so each night saves a new one and restores the latest.
      - uses: actions/cache/restore@v4
        with:
          path: history
          key: history-${{ github.run_id }}-${{ github.run_attempt }}
          restore-keys: history-
      - name: Keep the last 60 nights
        run: |
          mkdir -p history
          find history -mindepth 1 -maxdepth 1 | sort | head -n -59 | xargs -r rm -r

      # This step fails on a regression. The history is saved and the site published all the same.
      - run: nox -s nightly -- history site --backend meta,cpu,inductor,onnxruntime,jax --profile ci

      - uses: actions/cache/save@v4
        if: ${{ !cancelled() }}
        with:
          path: history
          key: history-${{ github.run_id }}-${{ github.run_attempt }}
      - if: ${{ !cancelled() && hashFiles('site/summary.md') != '' }}
        run: cat site/summary.md >> "$GITHUB_STEP_SUMMARY"
      - id: site
        uses: actions/upload-pages-artifact@v3
        if: ${{ !cancelled() && hashFiles('site/index.html') != '' }}
        with:
          path: site

  publish:
    needs: run
    if: ${{ !cancelled() && needs.run.outputs.site == 'success' }}
    runs-on: ubuntu-latest
    permissions:
      pages: write
      id-token: write
    environment:
      name: github-pages
      url: ${{ steps.pages.outputs.page_url }}
    steps:
      - id: pages
        uses: actions/deploy-pages@v4
