#!/usr/bin/env bash
# A real Slurm with one node, on loopback, for tests and for trying the batch scripts.
# It needs Slurm and MUNGE (Debian: slurm-wlm munge), but no root, systemd or cgroups.
#
#   eval "$(deploy/one-node-slurm.sh start /tmp/slurm)"    # sets SLURM_CONF
#   deploy/one-node-slurm.sh stop /tmp/slurm
set -euo pipefail
PATH=$PATH:/usr/sbin

if [[ $# -ne 2 || ! $1 =~ ^(start|stop)$ ]]; then
    echo "usage: $0 start|stop FOLDER" >&2
    exit 2
fi
folder=$(realpath -m -- "$2")
if [[ ! $folder =~ ^[[:alnum:]/._-]+$ ]]; then
    echo "$folder: slurm.conf cannot hold this path; use letters, digits and / . _ -" >&2
    exit 2
fi
export SLURM_CONF=$folder/slurm.conf

# Retry a command for up to 30 seconds.
await() {
    for _ in {1..300}; do
        "$@" && return
        sleep 0.1
    done
    return 1
}
node_is_idle() { [[ $(sinfo -h -o %T 2>/dev/null) == idle ]]; }
queue_is_empty() { [[ -z $(squeue -h 2>/dev/null) ]]; }
# A process id may have been reused since its file was written, so the name must match too.
runs() { [[ -s $folder/$1.pid && $(ps -o comm=,stat= -p "$(<"$folder/$1.pid")") =~ ^$1\ +[^Z\ ] ]]; }
has_stopped() { ! runs "$1"; }

stop() {
    if runs slurmctld; then
        scancel --user="$(id -un)" || true
        await queue_is_empty || true
    fi
    for daemon in slurmd slurmctld munged; do
        if runs $daemon; then
            kill "$(<"$folder/$daemon.pid")"
            await has_stopped $daemon
        fi
    done
}

start() {
    local host address user controller_port node_port
    host=$(hostname -s)
    user=$(id -un)
    if runs slurmctld; then
        echo "$folder: Slurm is already running there" >&2
        exit 1
    fi
    # Slurm listens on the address of the machine's name, whatever NodeAddr says.
    address=$(python3 -c 'import socket; print(socket.gethostbyname(socket.gethostname()))')
    if [[ $address != 127.* ]]; then
        echo "note: $host is $address, not loopback, so Slurm listens there, guarded by MUNGE" >&2
    fi
    read -r controller_port node_port < <(python3 -c '
import socket
sockets = [socket.create_server(("127.0.0.1", 0)) for _ in range(2)]
print(*(each.getsockname()[1] for each in sockets))')

    mkdir -p "$folder/state" "$folder/spool"
    chmod 755 "$folder"  # munged refuses a socket in a private folder
    cat >"$SLURM_CONF" <<CONF
ClusterName=one-node
SlurmctldHost=$host($address)
SlurmctldPort=$controller_port
SlurmdPort=$node_port
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
SlurmUser=$user
SlurmdUser=$user
AuthType=auth/munge
AuthInfo=socket=$folder/munge.sock
StateSaveLocation=$folder/state
SlurmdSpoolDir=$folder/spool
SlurmctldPidFile=$folder/slurmctld.pid
SlurmdPidFile=$folder/slurmd.pid
SlurmctldLogFile=$folder/slurmctld.log
SlurmdLogFile=$folder/slurmd.log
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
JobAcctGatherType=jobacct_gather/none
MpiDefault=none
MailProg=/bin/true
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU_Memory
SchedulerParameters=batch_sched_delay=0,sched_interval=1
SlurmdParameters=config_overrides
ReturnToService=2
KillWait=5
DefMemPerCPU=500
NodeName=$host NodeAddr=$address CPUs=8 RealMemory=16000 State=UNKNOWN
PartitionName=debug Nodes=ALL Default=YES MaxTime=1-00:00:00 State=UP
CONF

    trap stop EXIT
    mungekey --create --force --keyfile="$folder/munge.key"
    munged --socket="$folder/munge.sock" --key-file="$folder/munge.key" --pid-file="$folder/munged.pid" \
        --log-file="$folder/munged.log" --seed-file="$folder/munge.seed"
    slurmctld -c
    slurmd -N "$host"
    if ! await node_is_idle; then
        tail -n 5 "$folder"/slurm*.log >&2
        exit 1
    fi
    trap - EXIT
    echo "export SLURM_CONF=$SLURM_CONF"
}

"$1"
