# A site's defaults for `sweep run --slurm`. Copy it to ~/.config/dask/jobqueue.yaml and edit it.
# The spec's [cluster] table overrides this file, and flags override both.
jobqueue:
  slurm:
    name: sweep-worker
    cores: 4                        # small jobs slip into gaps in the queue
    memory: 6GB
    walltime: "01:00:00"            # keep the quotes; a job that expires is replaced
    # queue: regular
    # account: my-project
    # interface: ib0                # the compute nodes' network
    # scheduler-options:
    #   interface: eth0             # the driver's, if it has another name there
    # local-directory: $TMPDIR      # a disk of the node's own, never a shared one
    # shared-temp-directory: ~      # for the run's keys; default: the working directory
    # log-directory: ~/sweep-logs   # default: beside the keys, and deleted if all goes well
    # job-extra-directives: ["--qos=normal", "--constraint=cpu"]
    # job-script-prologue: ["module load python"]
