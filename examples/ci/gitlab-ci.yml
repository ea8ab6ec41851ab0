# Copy this folder to ci/ in your repository, and this job to .gitlab-ci.yml. Its runner needs
# panoheap, its DuckDB and the built game. For max_increase, put the main branch's artifact at
# baseline/.
memory:
  variables:
    GAME: ./build/game --play-demo level1
  # One job of a branch at a time: of two that save the history at once, only one would be kept.
  resource_group: memory-$CI_COMMIT_REF_SLUG
  # A new branch starts from the main branch's history, if the project lets protected and other
  # branches share caches. A cache can be evicted, so copy history/ somewhere safe if it must last.
  cache:
    key: history-$CI_COMMIT_REF_SLUG
    fallback_keys: [history-$CI_DEFAULT_BRANCH]
    paths: [history]
    when: always
  script:
    - ci/memory-gate $GAME || status=$?
    - ci/memory-history "$CI_COMMIT_SHORT_SHA" || echo "the memory trend is missing"
    - exit "${status:-0}"
  artifacts:
    when: always
    expose_as: memory summary
    paths: [memory/]
    reports:
      junit: memory/junit.xml
