id: iqduel_perturb
label: iqduel Perturb
category: "[iqduel]"
flags: [python]

parameters:
  - id: way
    label: Perturb With
    dtype: enum
    default: generator
    options: [generator, model]
    option_labels: [A generator, An attack on a model]
  - id: stored_name
    label: Name
    dtype: string
    default: fixed-qpsk
  - id: modulation
    label: Label
    dtype: string
    default: ""
    hide: part
  - id: max_link_loss_db
    label: Max Link Loss (dB)
    dtype: real
    default: "1.5"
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

templates:
  imports: import iqduel.gnuradio
  make: iqduel.gnuradio.Perturb(${way}=${stored_name}, sample_rate_hz=${sample_rate}, address=${address}, label=${modulation} or None, max_link_loss_db=${max_link_loss_db})

documentation: |
  Hides the modulation of a noise-free baseband from a listener's classifier, through iqduel's
  perturbation service. The output is as long as the input, and aligned with it.

  Name: a generator or a model, from `iqduel models`. A generator keeps up with a radio.
  Label: the signal's true class. An attack on a model guesses it otherwise.
  Max Link Loss: the most extra power that your own receiver may need.
  Address: HOST:PORT of the service. By default IQDUEL_PERTURBATION, or this machine.

file_format: 1
