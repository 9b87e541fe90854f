#!/usr/bin/env bash
# Run a natjax command on every host of a Cloud TPU slice, with its runs and corpora in a bucket.
# This has never run against Google Cloud: read what --dry-run prints first.
set -euo pipefail

usage="usage: $0 [--dry-run] TPU ZONE BUCKET train|sweep NAME [natjax options]"
dry_run=false
if [[ ${1-} == --dry-run ]]; then dry_run=true && shift; fi
if (($# < 5)); then echo "$usage" >&2 && exit 2; fi
tpu=$1 zone=$2 bucket=${3#gs://}
shift 3

quoted() { printf "'%s' " "${@//\'/\'\\\'\'}"; }
run() { if $dry_run; then quoted "$@" && echo; else "$@"; fi; }
on_every_host() {
  run gcloud compute tpus tpu-vm ssh "$tpu" --zone "$zone" --worker all --command "$1"
}

scratch=$(mktemp -d)
trap 'rm -r "$scratch"' EXIT
run git -C "$(dirname "$0")/.." archive --output "$scratch/natjax.tar" HEAD
run gcloud compute tpus tpu-vm scp "$scratch/natjax.tar" "$tpu:natjax.tar" --zone "$zone" --worker all

# Hosts must see each other's new files at once, and batches read the corpus at random.
on_every_host "set -e
flock --nonblock natjax.lock true || { echo 'A natjax job is still running here.' >&2; exit 1; }
mkdir -p natjax-code natjax-bucket
tar -xf natjax.tar -C natjax-code
python3 -m pip install --quiet --user uv
test -d natjax-env || python3 -m uv venv --python 3.12 natjax-env
python3 -m uv pip install --quiet --python natjax-env --reinstall-package natjax './natjax-code[tpu,tfds]'
mountpoint -q natjax-bucket || gcsfuse --implicit-dirs --metadata-cache-ttl-secs 0 \
--metadata-cache-negative-ttl-secs 0 --cache-dir /tmp/gcsfuse --file-cache-cache-file-for-range-read \
$(quoted "$bucket")natjax-bucket"

# The job outlives the connection. Locks do not reach across slices, so each has its own runs.
on_every_host "TFDS_DATA_DIR=\$PWD/natjax-bucket/tfds nohup flock --nonblock natjax.lock \
natjax-env/bin/natjax $(quoted "$1" --runs "natjax-bucket/runs/$tpu" "${@:2}")--coordinator auto \
>>natjax.log 2>&1 </dev/null &"
$dry_run || echo "Started. One of the hosts reports to natjax.log. After a preemption, launch again."
