apiVersion: keelson.dev/v1
kind: Cluster
