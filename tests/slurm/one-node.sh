#!/usr/bin/env bash
# Runs a command beside a private one-node Slurm, in a network namespace that reaches nothing else.
# It needs root, and Debian's slurmctld, slurmd, slurm-client, munge and iproute2.
set -euo pipefail
if [[ -z ${MCNOC_IN_NAMESPACE:-} ]]; then
    MCNOC_IN_NAMESPACE=1 exec unshare --net "$0" "$@"
fi
ip link set lo up
# Slurm resolves no name on a machine whose only address is the loopback's.
ip address add 192.0.2.1/32 dev lo

state=$(mktemp -d)
chmod 755 "$state"
trap 'kill $(jobs -p) 2>/dev/null; wait; rm -rf "$state"' EXIT
host=$(hostname -s)
export SLURM_CONF=$state/slurm.conf
cat >"$SLURM_CONF" <<END
ClusterName=test
SlurmctldHost=$host(127.0.0.1)
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
AuthInfo=socket=$state/munge.socket
SlurmUser=root
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SchedulerParameters=batch_sched_delay=0,sched_interval=1
SlurmdParameters=config_overrides
StateSaveLocation=$state
SlurmdSpoolDir=$state/spool
SlurmctldPidFile=$state/slurmctld.pid
SlurmdPidFile=$state/slurmd.pid
NodeName=$host NodeAddr=127.0.0.1 CPUs=$(nproc)
PartitionName=all Nodes=ALL Default=YES
END
mungekey --create --keyfile "$state/munge.key"
munged --foreground --force --key-file "$state/munge.key" --socket "$state/munge.socket" \
    --pid-file "$state/munge.pid" --seed-file "$state/munge.seed" 2>"$state/munge.log" &
sleep 1
slurmctld -D 2>"$state/slurmctld.log" &
slurmd -D 2>"$state/slurmd.log" &
for _ in $(seq 30); do
    if [[ $(sinfo --noheader --format %t 2>/dev/null) == idle ]]; then
        "$@"
        exit
    fi
    sleep 1
done
echo "Slurm did not start:" >&2
tail "$state"/*.log >&2
exit 1
