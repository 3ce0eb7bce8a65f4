//! The names of images.

pub const REGISTRY: &str = "registry.k8s.io";
/// It has had no new image since April 2023.
pub const FROZEN_REGISTRY: &str = "k8s.gcr.io";

/// An image or a repository, where it is to be had today.
pub fn in_open_registry(image: &str) -> String {
    let rest = image.strip_prefix(FROZEN_REGISTRY).filter(|rest| rest.is_empty() || rest.starts_with('/'));
    rest.map_or_else(|| image.to_owned(), |rest| format!("{REGISTRY}{rest}"))
}

/// With its digest, if it has one.
pub fn tag(image: &str) -> &str {
    let name = image.rsplit('/').next().unwrap_or(image);
    name.find([':', '@']).map_or("", |start| name[start..].trim_start_matches(':'))
}

pub fn with_tag(image: &str, new: &str) -> String {
    let repository = image[..image.len() - tag(image).len()].trim_end_matches(':');
    format!("{repository}{}{new}", if new.starts_with('@') { "" } else { ":" })
}
