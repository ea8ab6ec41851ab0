# Copy this folder to ci/ in your repository, and this job to .gitlab-ci.yml. Its runner needs
# panoheap and the built game. For max_increase, put the main branch's artifact at baseline/.
memory:
  variables:
    GAME: ./build/game --play-demo level1
  script:
    - ci/memory-gate $GAME
  artifacts:
    when: always
    paths: [memory]
    reports:
      junit: memory/junit.xml
