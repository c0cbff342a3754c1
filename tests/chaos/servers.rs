//! One job's own servers, each started when a round first needs it.

use std::collections::HashMap;
use std::process::Stdio;

use futures_util::future::join_all;
use tokio::process::{Child, Command};

use crate::plan::Plan;
use crate::support::{Engine, Port, Server, ServerKind, eventually};

pub struct Servers {
    nodes: usize,
    pub brokers: Vec<Server>,
    pub redis: Option<Server>,
    pub databases: HashMap<Engine, Server>,
    /// The nodes of a cluster find one another through it, so it must outlive each of them.
    port_mapper: Option<Child>,
}

impl Servers {
    pub fn new(cluster: bool) -> Self {
        Self {
            nodes: if cluster { 3 } else { 1 },
            brokers: Vec::new(),
            redis: None,
            databases: HashMap::new(),
            port_mapper: None,
        }
    }

    pub async fn prepare(&mut self, plan: &Plan) {
        match (self.brokers.len(), self.nodes) {
            (0, 1) => self.brokers.push(Server::start(ServerKind::RabbitMq).await),
            (0, _) => self.form_cluster().await,
            _ => {}
        }
        if plan.redis && self.redis.is_none() {
            self.redis = Some(Server::start(ServerKind::Redis).await);
        }
        let kind = match plan.engine {
            engine if self.databases.contains_key(&engine) => return,
            Engine::Sqlite => return,
            Engine::Postgres => ServerKind::Postgres,
            Engine::MySql => ServerKind::MySql,
        };
        let server = Server::start(kind).await;
        self.databases.insert(plan.engine, server);
    }

    async fn form_cluster(&mut self) {
        let address = Port::reserve().address();
        let port = address.port().to_string();
        let mut epmd = Command::new("epmd");
        epmd.args(["-address", "127.0.0.1", "-port", &port]);
        epmd.stderr(Stdio::null()).kill_on_drop(true);
        self.port_mapper = Some(epmd.spawn().expect("epmd comes with RabbitMQ's Erlang"));
        eventually("epmd listens", async || {
            tokio::net::TcpStream::connect(address).await.is_ok()
        })
        .await;
        let cookie = crate::support::unique("cookie");
        for index in 0..self.nodes {
            let node = Server::prepare(ServerKind::RabbitMq);
            node.write("node", &format!("node{index}"));
            node.write("epmd.port", &port);
            node.write(".erlang.cookie", &cookie);
            self.brokers.push(node);
        }
        join_all(self.brokers.iter_mut().map(Server::resume)).await;
        for node in &self.brokers[1..] {
            node.rabbitmqctl(&["stop_app"]).await;
            node.rabbitmqctl(&["join_cluster", "node0@localhost"]).await;
            node.rabbitmqctl(&["start_app"]).await;
        }
    }

    /// RabbitMQ writes a new quorum queue's name to disk a moment later, and if it is killed before
    /// that, comes back without the queue's messages.
    pub async fn save_queue_names(&self) {
        let save = ["eval", "[dets:sync(Table) || Table <- dets:all()]."];
        join_all(self.brokers.iter().map(|node| node.rabbitmqctl(&save))).await;
    }

    /// The index of the node that leads the cluster's only queue.
    pub async fn leader(&self) -> usize {
        let mut leader = None;
        eventually("the queue has a leader", async || {
            let names = ["--silent", "list_queues", "leader"];
            let answer = self.brokers[0].rabbitmqctl(&names).await;
            leader = (0..self.nodes).find(|index| answer.contains(&format!("node{index}@")));
            leader.is_some()
        })
        .await;
        leader.unwrap()
    }
}
