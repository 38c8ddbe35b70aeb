# The paths come from params.yaml, so that every run's directory can use a copy of this file.
# Results are small and live in git, so none goes to DVC's cache.
vars:
  - stage: scripts/python -m cvmlib.pipeline.stage

stages:
  # Fills data/. data.dvc depends on this stage, and then checks what has arrived.
  download:
    cmd: ${paths.root}/${stage} download
    outs:
      - .downloaded: &kept {cache: false}

  prepare:
    cmd: ${paths.root}/${stage} prepare data ${paths.root}/notebooks/01_data/prepare.ipynb
    deps:
      - ${paths.data}
      - ${paths.root}/notebooks/01_data/prepare.ipynb
      - ${paths.root}/cvmlib/anatomy
      - ${paths.root}/cvmlib/clinic
      - ${paths.root}/cvmlib/data
      - ${paths.root}/cvmlib/study/cases.py
      - ${paths.root}/cvmlib/study/sources.py
    params: [run]
    outs:
      - ${paths.results}/data/cases.csv: *kept
      - ${paths.results}/data/digest.txt: *kept
      - ${paths.results}/data/train: *kept

  locate:
    cmd: ${paths.root}/${stage} train region ${paths.root}/notebooks/02_region/train.ipynb
    deps:
      - ${paths.results}/data/cases.csv
      - ${paths.results}/data/digest.txt
      - ${paths.root}/notebooks/02_region/train.ipynb
      - ${paths.root}/cvmlib/anatomy
      - ${paths.root}/cvmlib/data
      - ${paths.root}/cvmlib/regions
      - ${paths.root}/cvmlib/models/acf
      - ${paths.root}/cvmlib/models/common
      - ${paths.root}/cvmlib/models/locator
      - ${paths.root}/cvmlib/study/cases.py
      - ${paths.root}/cvmlib/study/necks.py
      - ${paths.root}/cvmlib/training
      - ${paths.root}/cvmlib/weights/finder.onnx
      - ${paths.root}/cvmlib/weights/landmarks.onnx
    params: [run, region]
    outs:
      - ${paths.results}/region/landmarks.csv: *kept
      - ${paths.results}/region/crops.csv: *kept
      - ${paths.results}/region/train: *kept

  train:
    foreach: ${studies}
    do:
      cmd: ${paths.root}/${stage} train ${key} ${paths.root}/notebooks/${item.notebooks}/train.ipynb
      deps:
        - ${paths.results}/data/cases.csv
        - ${paths.results}/data/digest.txt
        - ${paths.results}/region/landmarks.csv
        - ${paths.results}/region/crops.csv # a checksum of the crops
        - ${paths.root}/notebooks/${item.notebooks}/train.ipynb
        - ${paths.root}/cvmlib/models/${key}
        - ${paths.root}/${item.calls}
        - ${paths.root}/${item.weights}
        - ${paths.root}/cvmlib/anatomy
        - ${paths.root}/cvmlib/data/folds.py
        - ${paths.root}/cvmlib/models/common
        - ${paths.root}/cvmlib/regions/frames.py
        - ${paths.root}/cvmlib/study/cases.py
        - ${paths.root}/cvmlib/study/study.py
        - ${paths.root}/cvmlib/training # libraries.txt there pins the libraries that train
      params: [run, "${key}"]
      outs:
        - ${paths.results}/${key}/predictions.csv: *kept
        - ${paths.results}/${key}/repeats.csv: *kept
        - ${paths.results}/${key}/train: *kept

  report:
    foreach: ${pages}
    do:
      cmd: ${paths.root}/${stage} report ${key} ${paths.root}/notebooks/${item.notebooks}/report.ipynb
      deps:
        - ${paths.results}/${key}/train # its record holds a checksum of each table
        - ${paths.results}/data/cases.csv
        - ${paths.root}/notebooks/${item.notebooks}/report.ipynb
        - ${paths.root}/cvmlib/data/phantom.py
        - ${paths.root}/cvmlib/evaluation
        - ${paths.root}/cvmlib/models # whose source it shows
        - ${paths.root}/cvmlib/reporting
        - ${paths.root}/cvmlib/study
      params: ["pages.${key}.title", run.galleries]
      outs:
        - ${paths.results}/${key}/figures: *kept
        - ${paths.results}/${key}/tables: *kept
        - ${paths.results}/${key}/metrics.json: *kept
        - ${paths.results}/${key}/claims.json: *kept
        - ${paths.results}/notebooks/${key}/report.ipynb: *kept
      metrics:
        - ${paths.results}/${key}/summary.json: *kept
      plots:
        - ${paths.results}/${key}/confusion.csv:
            {cache: false, template: confusion, x: predicted, y: "true", title: "${item.title}"}
        - ${paths.results}/${key}/roc.csv:
            cache: false
            template: ${paths.root}/.dvc/roc.json
            x: false_positive_rate
            y: true_positive_rate
            title: ${item.title}

  comparison:
    cmd: ${paths.root}/${stage} report comparison ${paths.root}/notebooks/09_comparison/report.ipynb
    deps:
      - ${paths.results}/notebooks # every study's report
      - ${paths.root}/notebooks/09_comparison/report.ipynb
      - ${paths.root}/cvmlib/evaluation
      - ${paths.root}/cvmlib/reporting
      - ${paths.root}/cvmlib/study
    params: [studies]
    outs:
      - ${paths.results}/comparison: *kept

  site:
    cmd: ${paths.root}/${stage} site
    deps:
      - ${paths.results}/notebooks
      - ${paths.results}/comparison
      - ${paths.root}/cvmlib/reporting
      - ${paths.root}/cvmlib/templates
    outs:
      - ${paths.results}/index.html: *kept
