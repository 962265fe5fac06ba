//! Where the store is, from AWS's variables and its config file. opendal finds the credentials,
//! but looks for no region or endpoint in that file.

use std::{collections::HashMap, env, fs, path::PathBuf};

pub(super) struct Profile {
    pub(super) endpoint: Option<String>,
    pub(super) region: String,
    pub(super) may_ask_metadata: bool,
    pub(super) is_anonymous: bool,
}

impl Profile {
    pub(super) fn find() -> Self {
        let variable = |name: &str| env::var(name).ok().filter(|value| !value.is_empty());
        let path =
            variable("AWS_CONFIG_FILE").map(PathBuf::from).or_else(|| Some(env::home_dir()?.join(".aws/config")));
        Self::read(variable, &path.and_then(|path| fs::read_to_string(path).ok()).unwrap_or_default())
    }

    fn read(variable: impl Fn(&str) -> Option<String>, config: &str) -> Self {
        let settings = settings(config);
        let setting =
            |section: &str, name: &str| settings.get(&(section, name.to_owned())).map(|&value| value.to_owned());
        let name = variable("AWS_PROFILE").filter(|name| name != "default");
        let section = name.map_or("default".to_owned(), |name| format!("profile {name}"));
        let endpoint = variable("AWS_ENDPOINT_URL_S3")
            .or_else(|| variable("AWS_ENDPOINT_URL"))
            .or_else(|| setting(&format!("services {}", setting(&section, "services")?), "s3.endpoint_url"))
            .or_else(|| setting(&section, "endpoint_url"));
        let region = variable("AWS_REGION").or_else(|| variable("AWS_DEFAULT_REGION"));
        let is = |name, word: &str| variable(name).is_some_and(|value| value.eq_ignore_ascii_case(word));
        Self {
            endpoint,
            region: region.or_else(|| setting(&section, "region")).unwrap_or_else(|| "us-east-1".to_owned()),
            may_ask_metadata: is("AWS_EC2_METADATA_DISABLED", "false"),
            is_anonymous: is("AWS_NO_SIGN_REQUEST", "yes") || is("AWS_NO_SIGN_REQUEST", "true"),
        }
    }
}

/// By section and name. A setting that is indented under an empty one is named `outer.inner`.
fn settings(config: &str) -> HashMap<(&str, String), &str> {
    let (mut settings, mut section, mut outer) = (HashMap::new(), "", None);
    for line in config.lines().filter(|line| !line.trim_start().starts_with(['#', ';'])) {
        if let Some((header, _)) = line.trim_start().strip_prefix('[').and_then(|rest| rest.split_once(']')) {
            (section, outer) = (header.trim(), None);
        } else if let Some((name, value)) = line.split_once('=').map(|(name, value)| (name.trim(), value.trim())) {
            match outer.filter(|_| line.starts_with(char::is_whitespace)) {
                Some(outer) => _ = settings.insert((section, format!("{outer}.{name}")), value),
                None if value.is_empty() => outer = Some(name),
                None => {
                    outer = None;
                    settings.insert((section, name.to_owned()), value);
                }
            }
        }
    }
    settings
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn variables_come_before_the_file_and_s3_before_other_services() {
        let config = "[default]\nregion = north\n# endpoint_url = no\n[profile lab]\nendpoint_url=plain\n\
            [profile both]\nendpoint_url = plain\nservices = own\n\
            [services own]\nsts =\n  endpoint_url = other\ns3 =\n  endpoint_url = nested\n";
        let check = |variables: &[(&str, &str)], endpoint: Option<&str>, region: &str| {
            let variable =
                |name: &str| variables.iter().find(|(set, _)| *set == name).map(|(_, value)| value.to_string());
            let found = Profile::read(variable, config);
            assert_eq!((found.endpoint.as_deref(), &*found.region, found.may_ask_metadata), (endpoint, region, false));
        };
        check(&[], None, "north");
        check(&[("AWS_PROFILE", "lab")], Some("plain"), "us-east-1");
        check(&[("AWS_PROFILE", "both"), ("AWS_DEFAULT_REGION", "west")], Some("nested"), "west");
        check(&[("AWS_PROFILE", "both"), ("AWS_ENDPOINT_URL", "any")], Some("any"), "us-east-1");
        check(
            &[("AWS_ENDPOINT_URL", "any"), ("AWS_ENDPOINT_URL_S3", "s3"), ("AWS_REGION", "east")],
            Some("s3"),
            "east",
        );
    }
}
