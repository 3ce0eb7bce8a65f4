//! A local port that leads to the control plane endpoint, through whichever control plane answers.

use std::cell::RefCell;
use std::collections::VecDeque;
use std::net::{Ipv4Addr, SocketAddr};
use std::rc::Rc;

use serde_json::Value;
use tokio::net::{TcpListener, TcpStream, UnixStream};
use tokio::task::spawn_local;

use super::client::Connections;
use super::connection::lost;
use crate::machine::script::script;
use crate::model::k8s::config::host_and_port;
use crate::model::output::{Cause, Error};
use crate::planner::Login;
use crate::ports::{Answer, Fault};

pub struct Tunnel {
    ssh: Rc<Connections>,
    /// The first is in use, until it fails.
    control_planes: RefCell<VecDeque<Login>>,
    server: String,
}

pub struct Opening {
    pub admin_conf: String,
    pub entrance: SocketAddr,
}

impl Tunnel {
    pub async fn open(ssh: Rc<Connections>, control_planes: Vec<Login>) -> Result<(Rc<Self>, Opening), Error> {
        let mut error = Error::from(Cause::NoTunnel);
        for (index, login) in control_planes.iter().enumerate() {
            match ssh.run(login, script!("admin-conf")).await {
                Ok(report) => {
                    let mut control_planes = VecDeque::from(control_planes.clone());
                    control_planes.rotate_left(index);
                    return Self::listen(ssh, control_planes, report.text("kubeconfig").to_owned()).await;
                }
                Err(fault) => error = error.detail(format!("{}: {fault}", login.address)),
            }
        }
        Err(error)
    }

    async fn listen(
        ssh: Rc<Connections>,
        control_planes: VecDeque<Login>,
        admin_conf: String,
    ) -> Result<(Rc<Self>, Opening), Error> {
        let kubeconfig: Value = serde_yaml::from_str(&admin_conf).unwrap_or_default();
        let server = kubeconfig["clusters"][0]["cluster"]["server"]
            .as_str()
            .ok_or(Cause::AdminConf { reason: "it names no server".to_owned() })?;
        let no_port = |error: std::io::Error| Cause::NoTunnelPort { reason: error.to_string() };
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await.map_err(no_port)?;
        let entrance = listener.local_addr().map_err(no_port)?;
        let tunnel = Rc::new(Self { ssh, control_planes: RefCell::new(control_planes), server: server.to_owned() });
        let serving = tunnel.clone();
        spawn_local(async move {
            while let Ok((client, _)) = listener.accept().await {
                spawn_local(serving.clone().carry(client));
            }
        });
        Ok((tunnel, Opening { admin_conf, entrance }))
    }

    pub fn offer(&self, login: &Login) {
        let mut control_planes = self.control_planes.borrow_mut();
        match control_planes.iter_mut().find(|own| own.address == login.address) {
            Some(own) => own.clone_from(login),
            None => control_planes.push_back(login.clone()),
        }
    }

    /// A connection that finds no way through is closed, and its client tries again.
    async fn carry(self: Rc<Self>, mut client: TcpStream) {
        let Some(login) = self.control_planes.borrow().front().cloned() else { return };
        match self.dial(&login).await {
            Ok(mut api) => {
                client.set_nodelay(true).ok();
                tokio::io::copy_bidirectional(&mut client, &mut api).await.ok();
            }
            Err(_) => {
                let mut control_planes = self.control_planes.borrow_mut();
                if control_planes.front() == Some(&login) {
                    control_planes.rotate_left(1);
                }
            }
        }
    }

    async fn dial(&self, login: &Login) -> Answer<UnixStream> {
        let (host, port) = host_and_port(&self.server);
        let connection = self.ssh.connection(login).await.map_err(Fault::from)?;
        UnixStream::connect(connection.forward(host, port.unwrap_or(443)).await?).await.map_err(lost)
    }
}
