# Agents as pods that any other pod may evict. Set the image, and then:
#   kubectl create secret generic gleaner --from-file=token=TOKEN_FILE
#   kubectl apply --filename kubernetes.yaml
apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
metadata:
  name: gleaner
value: -5
preemptionPolicy: Never
description: Gleaner's agents give way to every other pod.
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: gleaner-agent
spec:
  replicas: 4
  selector:
    matchLabels: { app: gleaner-agent }
  template:
    metadata:
      labels: { app: gleaner-agent }
    spec:
      priorityClassName: gleaner
      terminationGracePeriodSeconds: 10
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 7420
        fsGroup: 7420
        seccompProfile: { type: RuntimeDefault }
      containers:
        - name: agent
          image: gleaner
          args: [agent, --policy=dedicated, --wait, --join=@/run/gleaner/token, --threads=2, --memory=4GiB, --cache=8GiB]
          resources:
            requests: { cpu: "2", memory: 4Gi, ephemeral-storage: 12Gi }
            limits: { memory: 5Gi }
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
          volumeMounts:
            - { name: home, mountPath: /var/lib/gleaner }
            - { name: token, mountPath: /run/gleaner, readOnly: true }
      volumes:
        - name: home
          emptyDir: {}
        - name: token
          secret: { secretName: gleaner, defaultMode: 0440 }
