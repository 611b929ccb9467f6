name: Set up kfarm
description: Installs kfarm, puts it in front of CMake's compilers, and gives it a shared cache.
inputs:
  package:
    description: A wheel's path or URL, or anything else that pip installs. Without it, cargo builds this copy of kfarm.
    default: ""
  remote:
    description: The shared stores, as in KFARM_REMOTE.
    default: gha://
  read-only:
    description: With true, the job takes from the stores and writes nothing to them.
    default: "false"
runs:
  using: composite
  steps:
    # The runner gives the way to its cache only to actions in JavaScript.
    - if: contains(inputs.remote, 'gha://')
      uses: actions/github-script@v7
      with:
        script: |
          for (const name of ["ACTIONS_RESULTS_URL", "ACTIONS_CACHE_URL", "ACTIONS_RUNTIME_TOKEN", "ACTIONS_CACHE_SERVICE_V2"]) {
            if (process.env[name]) core.exportVariable(name, process.env[name]);
          }
    - run: '"$GITHUB_ACTION_PATH/install"'
      shell: bash
      env:
        PACKAGE: ${{ inputs.package }}
        REMOTE: ${{ inputs.remote }}
        READ_ONLY: ${{ inputs.read-only }}
