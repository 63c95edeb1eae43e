#!/usr/bin/env bash
# Starts a command on Open MPI ranks of this machine: launch.sh RANKS shared|tcp COMMAND...
#
# Open MPI listens on every interface, so the job gets a network of its own that has only loopback.
set -euo pipefail
if [[ ${1-} != --inside ]]; then
    private=(--net)
    [[ $(id -u) == 0 ]] || private+=(--map-root-user)
    exec unshare "${private[@]}" "$0" --inside "$@"
fi
ranks=$2 transport=$3
shift 3
PATH=$PATH:/usr/sbin:/sbin ip link set lo up
options=(--oversubscribe --bind-to none --mca pml ob1 --mca oob_tcp_if_include lo --mca mpi_yield_when_idle 1)
case $transport in
shared) options+=(--mca btl self,vader) ;;
tcp) options+=(--mca btl self,tcp --mca btl_tcp_if_include lo) ;;
*) echo "the transport is shared or tcp, not $transport" >&2 && exit 2 ;;
esac
[[ $(id -u) != 0 ]] || options+=(--allow-run-as-root)
exec mpirun "${options[@]}" -np "$ranks" "$@"
