//! What keeps a pod off a node, and what the operator can do about it.

/// In the order in which a node is tested. The greatest comes from the node that is nearest to
/// taking the pod, and so is the one to name.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Obstacle<'a> {
    NoOtherNode,
    Volume,
    Selector,
    ControlPlaneTaint,
    Taint { node: &'a str, key: &'a str },
    Cordoned(&'a str),
    NotReady(&'a str),
    HostPort,
    AntiAffinity,
    Affinity,
    PodLimit,
    Resource(&'a str),
}

impl Obstacle<'_> {
    /// Whether no other node would take the pod, however empty.
    pub fn pins(self) -> bool {
        self < Self::HostPort
    }

    pub fn reason(self) -> String {
        match self {
            Self::NoOtherNode => "there is no other node".to_owned(),
            Self::Volume => "its volume can be mounted on no other node".to_owned(),
            Self::Selector => "its node selector or node affinity suits no other node that could run it".to_owned(),
            Self::ControlPlaneTaint => {
                "only control planes are left to it, and it does not tolerate their taint".to_owned()
            }
            Self::Taint { node, key } => format!("it does not tolerate the taint {key} of {node}"),
            Self::Cordoned(node) => format!("{node} would suit it, but is cordoned"),
            Self::NotReady(node) => format!("{node} would suit it, but is not Ready"),
            Self::HostPort => "its host port is taken on every other node".to_owned(),
            Self::AntiAffinity => "anti-affinity keeps it off every other node".to_owned(),
            Self::Affinity => "no other node has the pods that it must be near".to_owned(),
            Self::PodLimit => "no other node takes more pods".to_owned(),
            Self::Resource(name) => format!("no other node has enough {name} left"),
        }
    }

    pub fn hint(self) -> String {
        match self {
            Self::NoOtherNode | Self::HostPort => "Add a node.".to_owned(),
            Self::Volume => "Move its data to a volume that another node can mount.".to_owned(),
            Self::Selector => "Widen its node selector or node affinity to another node.".to_owned(),
            Self::ControlPlaneTaint => "Add a worker, or let its pods tolerate the control planes' taint.".to_owned(),
            Self::Taint { key, .. } => format!("Let its pods tolerate the taint {key}."),
            Self::Cordoned(node) => format!("Uncordon {node}."),
            Self::NotReady(node) => format!("Get {node} Ready."),
            Self::AntiAffinity => "Make the pod anti-affinity preferred, not required.".to_owned(),
            Self::Affinity => "Run the pods that it must be near on another node as well.".to_owned(),
            Self::PodLimit | Self::Resource(_) => "Add a node, or make room on the others.".to_owned(),
        }
    }
}
