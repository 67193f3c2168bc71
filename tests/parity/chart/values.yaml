strategy:
  type: RollingUpdate
  rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
persistent: true
securityContext: {runAsUser: 1000}
