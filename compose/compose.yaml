# Two relays that share one queue, one ledger and one example service. For trying things out: the
# password is in this file, and every port is on loopback. See docs/kubernetes.md.
name: kinrelay

x-relay: &relay
  build:
    context: ..
    dockerfile: compose/Dockerfile
    target: relay
  command:
    - run
    - --queue=catalog
    - --declare
    - --to=http://shop:8080/events
    - --kind=category
    - --kind=product
    - --kind=sku
    - --version-from=/version
    - --parent=product=category:/category_id
    - --parent=sku=product:/product_id
    - --listen=:9090
    - --console=:9091
  # As variables, they also serve `docker compose exec relay-1 kinrelay status`.
  environment:
    KINRELAY_NAME: catalog
    KINRELAY_AMQP: &amqp amqp://shop:example@rabbitmq/%2f
    KINRELAY_STORE: postgres://shop:example@postgres/shop
    KINRELAY_REDIS: redis://redis
  # The relay waits for these by itself. Compose stops in the reverse order, so it drains first.
  depends_on: [rabbitmq, redis, postgres, shop]
  # Longer than --timeout.
  stop_grace_period: 45s
  restart: unless-stopped
  read_only: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

services:
  relay-1:
    <<: *relay
    ports: ["127.0.0.1:9090:9090", "127.0.0.1:9091:9091"]

  relay-2:
    <<: *relay
    ports: ["127.0.0.1:9190:9090", "127.0.0.1:9191:9091"]

  shop:
    build: &examples
      context: ..
      dockerfile: compose/Dockerfile
      target: shop
    command: ["0.0.0.0:8080"]
    ports: ["127.0.0.1:8080:8080"]
    read_only: true

  publish:
    profiles: [tools]
    build: *examples
    entrypoint: [/usr/local/bin/publish, *amqp, catalog]

  rabbitmq:
    image: rabbitmq:4.2
    # Its data is kept under the host's name.
    hostname: rabbitmq
    environment:
      RABBITMQ_DEFAULT_USER: shop
      RABBITMQ_DEFAULT_PASS: example
    ports: ["127.0.0.1:5672:5672"]
    volumes: ["rabbitmq:/var/lib/rabbitmq"]

  redis:
    image: redis:7

  postgres:
    image: postgres:17
    environment:
      POSTGRES_USER: shop
      POSTGRES_PASSWORD: example
    volumes: ["postgres:/var/lib/postgresql/data"]

volumes:
  rabbitmq:
  postgres:
