repo:
  namespace: kfarm
  api: v2.0
