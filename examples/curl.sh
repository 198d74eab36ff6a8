#!/usr/bin/env bash
# Transcribes a recording over REST, prints it as subtitles, and deletes it.
set -euo pipefail

call_api() { # the key is piped, since other users can read a command's arguments
  curl --silent --show-error --fail-with-body "${STAPES_URL:-http://127.0.0.1:8080}$1" "${@:2}" \
    --header @<(echo "Authorization: Bearer ${STAPES_API_KEY:-}")
}

job=$(call_api /transcripts --request POST --upload-file "$1") || { echo "$job" >&2; exit 1; }
id=$(python3 -c 'import json, sys; print(json.load(sys.stdin)["interaction"]["id"])' <<<"$job")
call_api "/transcripts/$id/watch" >/dev/null # blocks until the job ends
call_api "/transcripts/$id/transcript?format=srt"
call_api "/transcripts/$id" --request DELETE >/dev/null
