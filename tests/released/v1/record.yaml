# The commands, and what the release predicted at the end of each run when nothing interrupted it.
runs:
  table:
    config: table.yaml
    words: [threads=1, device=cpu, precision=fp32, runtime.workers=0, train.batch_size=16, federation.rounds=12]
    inputs: tables/new.csv
    labels: [low, mid, top, mid, top]
    probabilities:
    - [0.971011, 0.028442, 0.000546]
    - [0.107659, 0.852272, 0.040069]
    - [0.103804, 0.198357, 0.697839]
    - [0.480307, 0.487773, 0.031919]
    - [0.0, 0.0, 1.0]
    accuracy: 0.8888888888888888
  pictures:
    config: pictures.yaml
    words: [threads=1, device=cpu, precision=fp32, runtime.workers=0, train.batch_size=16, federation.rounds=12, train.lr=0.02]
    inputs: pictures/test
    labels: [blue, blue, blue, blue, red, red, red, red]
    probabilities:
    - [0.925716, 0.074284]
    - [0.939441, 0.060559]
    - [0.936107, 0.063893]
    - [0.933051, 0.066949]
    - [0.14081, 0.85919]
    - [0.095104, 0.904896]
    - [0.136035, 0.863965]
    - [0.123861, 0.876139]
    accuracy: 1.0
  warming-up:
    config: table.yaml
    words: [threads=1, device=cpu, precision=fp32, runtime.workers=0, train.batch_size=16, federation.rounds=12]
    inputs: tables/new.csv
    labels: [low, mid, top, mid, top]
    probabilities:
    - [0.971011, 0.028442, 0.000546]
    - [0.107659, 0.852272, 0.040069]
    - [0.103804, 0.198357, 0.697839]
    - [0.480307, 0.487773, 0.031919]
    - [0.0, 0.0, 1.0]
    accuracy: 0.8888888888888888
  frozen:
    config: table.yaml
    words: [threads=1, device=cpu, precision=fp32, runtime.workers=0, train.batch_size=16, federation.rounds=12, method.warm_up_steps=10]
    inputs: tables/new.csv
    labels: [low, mid, top, mid, top]
    probabilities:
    - [0.974101, 0.025401, 0.000498]
    - [0.105546, 0.856946, 0.037508]
    - [0.102468, 0.20156, 0.695971]
    - [0.484246, 0.484995, 0.030758]
    - [0.0, 0.0, 1.0]
    accuracy: 0.8888888888888888
  own-keys:
    config: table.yaml
    words: [threads=1, device=cpu, precision=fp32, runtime.workers=0, train.batch_size=16, federation.rounds=12, method.warm_up_steps=20,
      method.freeze_after=2.0, method.extrapolation=1.0, method.stride=2.0, method.revival=false, method.averaging=0.2, method.diversity_weight=0.01,
      method.smoothing=1.0, method.mixup=0.3, method.site_matrices=false]
    inputs: tables/new.csv
    labels: [low, mid, top, low, top]
    probabilities:
    - [0.969665, 0.029628, 0.000707]
    - [0.124047, 0.828213, 0.04774]
    - [0.094637, 0.204394, 0.700968]
    - [0.520917, 0.44845, 0.030633]
    - [0.0, 0.0, 1.0]
    accuracy: 0.9
  fedlnl:
    config: table.yaml
    words: [threads=1, device=cpu, precision=fp32, runtime.workers=0, train.batch_size=16, federation.rounds=12, method=fedlnl]
    inputs: tables/new.csv
    labels: [low, mid, top, mid, top]
    probabilities:
    - [0.829996, 0.164625, 0.005379]
    - [0.099958, 0.796102, 0.103941]
    - [0.137508, 0.189058, 0.673433]
    - [0.377346, 0.564763, 0.057891]
    - [0.0, 0.0, 1.0]
    accuracy: 0.8888888888888888
  fedcorr:
    config: table.yaml
    words: [threads=1, device=cpu, precision=fp32, runtime.workers=0, train.batch_size=16, federation.rounds=12, method=fedcorr]
    inputs: tables/new.csv
    labels: [low, mid, top, low, top]
    probabilities:
    - [0.841842, 0.131427, 0.026731]
    - [0.098041, 0.794442, 0.107517]
    - [0.171802, 0.198851, 0.629347]
    - [0.56367, 0.334176, 0.102154]
    - [0.0, 0.0, 1.0]
    accuracy: 0.9111111111111111
  pictures-frozen:
    config: pictures.yaml
    words: [threads=1, device=cpu, precision=fp32, runtime.workers=0, train.batch_size=16, federation.rounds=12, train.lr=0.02]
    inputs: pictures/test
    labels: [blue, blue, blue, blue, red, red, red, red]
    probabilities:
    - [0.925716, 0.074284]
    - [0.939441, 0.060559]
    - [0.936107, 0.063893]
    - [0.933051, 0.066949]
    - [0.14081, 0.85919]
    - [0.095104, 0.904896]
    - [0.136035, 0.863965]
    - [0.123861, 0.876139]
    accuracy: 1.0
  pictures-fedavg:
    config: pictures.yaml
    words: [threads=1, device=cpu, precision=fp32, runtime.workers=0, train.batch_size=16, federation.rounds=12, method=fedavg,
      train.lr=0.02]
    inputs: pictures/test
    labels: [blue, blue, blue, blue, red, red, red, red]
    probabilities:
    - [0.919638, 0.080362]
    - [0.933507, 0.066493]
    - [0.930285, 0.069715]
    - [0.927013, 0.072987]
    - [0.14842, 0.85158]
    - [0.102688, 0.897312]
    - [0.143439, 0.856561]
    - [0.1324, 0.8676]
    accuracy: 1.0
  pictures-tuned:
    config: pictures.yaml
    words: [threads=1, device=cpu, precision=fp32, runtime.workers=0, train.batch_size=16, federation.rounds=12, method=fedavg,
      model.frozen=false, federation.rounds=4]
    inputs: pictures/test
    labels: [red, red, red, red, red, red, red, red]
    probabilities:
    - [0.467938, 0.532062]
    - [0.475702, 0.524298]
    - [0.469849, 0.530151]
    - [0.468852, 0.531148]
    - [0.294985, 0.705015]
    - [0.33078, 0.66922]
    - [0.295616, 0.704384]
    - [0.311234, 0.688766]
    accuracy: 0.5
deployed: [threads=1, device=cpu, precision=fp32, train.batch_size=16, federation.rounds=12, method.warm_up_steps=10]
default_folders:
  digits-fedlnl_plus-84c84788: []
  digits-fedavg-d7b8e6c4: [method=fedavg, seed=3]
  digits-fedlnl_plus-0d05c6c8: [method.warm_up_steps=20, method.freeze_after=2.0, method.extrapolation=1.0, method.stride=2.0,
    method.revival=false, method.averaging=0.2, method.diversity_weight=0.01, method.smoothing=1.0, method.mixup=0.3, method.site_matrices=false]
  digits-fedlnl_plus-48940bfb: [model=transformers, model.frozen=true]
