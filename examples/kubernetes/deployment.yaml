# Replicas that share a ledger in PostgreSQL or MySQL, and locks in Redis. Needs Kubernetes 1.29,
# and a Secret with the URLs amqp, store and redis. See docs/kubernetes.md.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: catalog
spec:
  replicas: 2
  strategy:
    rollingUpdate:
      maxSurge: 1
      maxUnavailable: 0
  selector:
    matchLabels:
      app: catalog
  template:
    metadata:
      labels:
        app: catalog
      annotations:
        prometheus.io/scrape: "true"
        prometheus.io/port: "9090"
    spec:
      # The relay's --timeout (30s), its last commit, and then the service's own stop.
      terminationGracePeriodSeconds: 60
      automountServiceAccountToken: false
      # A Service named kinrelay-… would otherwise add KINRELAY_… variables.
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        fsGroup: 65532
        seccompProfile:
          type: RuntimeDefault
      initContainers:
        - name: kinrelay
          image: kinrelay:0.2.0-dev
          # This makes it a sidecar, started before the service and stopped after it.
          restartPolicy: Always
          args:
            - run
            - --amqp=@/etc/kinrelay/amqp
            - --redis=@/etc/kinrelay/redis
            - --queue=catalog
            - --to=http://localhost/events
            - --unix-socket=/run/shop/shop.sock
            - --kind=category
            - --kind=product
            - --kind=sku
            - --version-from=/version
            - --parent=product=category:/category_id
            - --parent=sku=product:/product_id
            - --listen=:9090
            - --console=127.0.0.1:9091
            - --log-format=json
          # As variables, they also serve `kubectl exec … -c kinrelay -- kinrelay status`.
          env:
            - name: KINRELAY_NAME
              value: catalog
            - name: KINRELAY_STORE
              value: "@/etc/kinrelay/store"
          ports:
            - name: kinrelay
              containerPort: 9090
          # Not /readyz: that waits for the service, which waits for this probe.
          startupProbe:
            httpGet:
              path: /healthz
              port: kinrelay
            periodSeconds: 1
            failureThreshold: 30
          livenessProbe:
            httpGet:
              path: /healthz
              port: kinrelay
            timeoutSeconds: 5
          # Leave this out if the pod also answers a Service, or a broker outage takes it out of that.
          readinessProbe:
            httpGet:
              path: /readyz
              port: kinrelay
            periodSeconds: 5
          lifecycle:
            # Stops intake when the pod begins to terminate. SIGTERM comes only once the service is gone.
            preStop:
              exec:
                command: [/usr/local/bin/kinrelay, drain]
          resources:
            requests:
              cpu: 50m
              memory: 64Mi
            limits:
              memory: 512Mi
          securityContext:
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities:
              drop: [ALL]
          volumeMounts:
            - name: socket
              mountPath: /run/shop
            - name: secrets
              mountPath: /etc/kinrelay
              readOnly: true
      containers:
        # Your service goes here. It keeps the preStop hook and the socket's volume.
        - name: shop
          image: kinrelay-shop:0.2.0-dev
          args: [/run/shop/shop.sock]
          lifecycle:
            # Holds back the service's SIGTERM until the relay's last request has been answered.
            preStop:
              httpGet:
                path: /drained
                port: 9090
          resources:
            requests:
              cpu: 50m
              memory: 32Mi
            limits:
              memory: 256Mi
          securityContext:
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities:
              drop: [ALL]
          volumeMounts:
            - name: socket
              mountPath: /run/shop
      volumes:
        - name: socket
          emptyDir:
            medium: Memory
            sizeLimit: 1Mi
        - name: secrets
          secret:
            secretName: catalog-kinrelay
            defaultMode: 0440
