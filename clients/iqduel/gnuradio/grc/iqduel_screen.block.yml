id: iqduel_screen
label: iqduel Screen
category: "[iqduel]"
flags: [python]

parameters:
  - id: model
    label: Model
    dtype: string
    default: fixed-cnn
  - id: false_alarm
    label: False-Alarm Rate
    dtype: real
    default: "0.05"
  - id: sample_rate
    label: Sample Rate
    dtype: real
    default: samp_rate
  - id: address
    label: Address
    dtype: string
    default: ""
    hide: part

inputs:
  - {domain: stream, dtype: complex}
outputs:
  - {domain: stream, dtype: complex}
  - {domain: message, id: verdicts, optional: true}

templates:
  imports: import iqduel.gnuradio
  make: iqduel.gnuradio.Screen(${model}, sample_rate_hz=${sample_rate}, address=${address}, false_alarm=${false_alarm})

documentation: |
  Cuts the stream into frames and sends them to iqduel's guard. Flagged frames come out restored,
  rejected ones as zeros, and all others unchanged.

  Each frame's first sample gets the tags `verdict` and `label`. The port `verdicts` sends a
  dictionary whenever either changes.

  Address: HOST:PORT of the guard. By default IQDUEL_GUARD, or this machine.

file_format: 1
