AllCops:
  TargetRubyVersion: 3.1
  NewCops: enable
  SuggestExtensions: false
  Exclude:
    - '**/target/**/*'
    - '**/node_modules/**/*'
    # Workloads are kept as they were measured.
    - '**/workloads/**/*'

Metrics/MethodLength:
  Max: 15

Metrics/AbcSize:
  Max: 25

Gemspec/RequireMFA:
  Enabled: false
