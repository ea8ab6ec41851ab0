# Copy this folder to ci/ in your repository, and this file to .github/workflows/memory.yml.
name: memory
on: [push, pull_request]

permissions:
  contents: read

# One run of a branch at a time: of two that save the history at once, only one would be kept.
concurrency: memory-${{ github.ref }}

jobs:
  memory:
    # Any runner from version 2.327.1 on that can build and start the game, and has panoheap and
    # its DuckDB.
    runs-on: self-hosted
    env:
      GAME: ./build/game --play-demo level1
    steps:
      - uses: actions/checkout@v7
      - run: make

      # The newest trace of the main branch.
      - uses: actions/cache/restore@v6
        with:
          path: baseline
          key: memory-${{ github.sha }}
          restore-keys: memory-

      # All of its runs. A cache can be evicted, so copy history/ somewhere safe if it must last.
      - uses: actions/cache/restore@v6
        with:
          path: history
          key: history-${{ github.run_id }}-${{ github.run_attempt }}
          restore-keys: history-

      - id: gate
        run: |
          # shellcheck disable=SC2086 # GAME is a command with its arguments
          ci/memory-gate $GAME || status=$?
          ci/memory-history "$GITHUB_SHA" || echo "::warning::the memory trend is missing"
          cat memory/summary.md >>"$GITHUB_STEP_SUMMARY"
          exit "${status:-0}"

      - if: always()
        uses: actions/upload-artifact@v7
        with:
          name: memory
          path: memory

      # Also after a failure, so that an increase that was merged on purpose becomes the baseline.
      - id: keep
        if: always() && github.ref == 'refs/heads/main'
        run: test -f memory/game.pht && rm -rf baseline && cp -r memory baseline
      - if: always() && steps.keep.outcome == 'success'
        uses: actions/cache/save@v6
        with:
          path: baseline
          key: memory-${{ github.sha }}
      - if: always() && steps.keep.outcome == 'success'
        uses: actions/cache/save@v6
        with:
          path: history
          key: history-${{ github.run_id }}-${{ github.run_attempt }}
