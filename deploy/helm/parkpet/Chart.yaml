apiVersion: v2
name: parkpet
description: Reads brain FDG PET for parkinsonian patterns, over gRPC
version: 0.3.0
appVersion: 0.3.0
# The first release whose preStop hook can sleep without a feature gate.
kubeVersion: ">=1.30.0-0"
