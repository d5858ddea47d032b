name: marts
version: "1.0.0"
config-version: 2
profile: tarn
flags:
  send_anonymous_usage_stats: false
