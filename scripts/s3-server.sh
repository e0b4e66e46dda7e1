#!/usr/bin/env bash
# Installs a real S3 server, MinIO, as DIR/minio/bin/minio. Needs micromamba.
# shellcheck source=scripts/rig-steps.sh
source "$(dirname "$0")/rig-steps.sh" "$@"

make_minio() { conda_forge linux-64 "$dir/minio" "minio-server>=2025"; }

step minio
