- namespace: bench
  max_value: $limit
  seconds: $window
  conditions: []
  variables: ["descriptors[0].user"]
