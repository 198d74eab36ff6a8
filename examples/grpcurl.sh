#!/usr/bin/env bash
# Dictates a file of up to 4 MB. With TLS, replace -plaintext with -cacert FILE.
set -euo pipefail

grpcurl -plaintext -expand-headers ${STAPES_API_KEY:+-H 'authorization: Bearer ${STAPES_API_KEY}'} \
  -d @ "${STAPES_SERVER:-127.0.0.1:50051}" stapes.v1.DictationService/Dictate <<END
{"config": {"recorded": true}}
{"audio": "$(base64 <"$1" | tr -d '\n')"}
{"end": {}}
END
