# Copy to .gitlab-ci.yml, beside a plan.yaml. docs/ci.md says what it needs.
stages: [check, upgrade]

default:
  tags: [kupgrade]

dry-run:
  stage: check
  rules:
    - if: $CI_PIPELINE_SOURCE == "merge_request_event" || $CI_COMMIT_BRANCH == $CI_DEFAULT_BRANCH
      changes: [plan.yaml]
  script:
    - kupgrade apply plan.yaml --dry-run

apply:
  stage: upgrade
  # Can run even if the dry run found a blocker, so that it can complete an unfinished node. `apply` repeats the checks.
  needs: []
  rules:
    # The approval is starting this job manually, in a protected environment.
    - if: $CI_COMMIT_BRANCH == $CI_DEFAULT_BRANCH
      changes: [plan.yaml]
      when: manual
  environment: production
  resource_group: upgrade
  timeout: 6h
  # A retry resumes, on any runner.
  retry:
    max: 2
    when: [runner_system_failure]
  script:
    - kupgrade apply plan.yaml --yes --deadline 5h
  after_script:
    - test -s plan.yaml.checkpoint || exit 0
    - kupgrade report plan.yaml > report.md
    - kupgrade report plan.yaml --format html > report.html
  artifacts:
    when: always
    paths: [report.md, report.html]
