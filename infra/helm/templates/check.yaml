{{- /* Secret settings are known by how their names end, so a new kind of sink needs no change here. */}}
{{- $credentialName := "(DATABASE_URL|PRIMARY_URL|LISTEN_URL|PASSWORD|_TOKEN|(API|HMAC)_KEY|_SECRETS?|AUTH_HEADER|WEBHOOK_HEADERS)$" }}
{{- range $name, $value := .Values.env }}
{{- if or (regexMatch $credentialName $name) (regexMatch "://.*[@?]" (toString $value)) }}
{{- fail (printf "env.%s holds a secret, which the release would keep in plain text: put it in the existingSecret" $name) }}
{{- else if regexMatch "^(HTTP_(HOST|PORT)|SINK_CONFIG(_FILE)?|CDC_API_AUTH|CDC_BACKFILL_(LAUNCHER|JOBS))$" $name }}
{{- fail (printf "env.%s is set by the chart: use sinkConfig, api or backfill in the values" $name) }}
{{- end }}
{{- end }}
