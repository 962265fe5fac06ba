//! Finds out who sent a request, before any of its body is read.

use axum::{
    extract::ConnectInfo,
    http::{header::AUTHORIZATION, request::Parts},
};
use gleaner_coordinator::server::{Client, Refusal};

use crate::{Api, door::Visit};

pub(crate) async fn sign_in(request: &Parts, api: &Api) -> Result<Client, Refusal> {
    let given = request.headers.get(AUTHORIZATION).and_then(|value| value.to_str().ok()?.split_once(' '));
    let Some((_, token)) = given.filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer")) else {
        return Err(Refusal::Unknown("send a client's token as `Authorization: Bearer TOKEN`".into()));
    };
    let client = api.service.sign_in(token).await?;
    if let Some(ConnectInfo(visit)) = request.extensions.get::<ConnectInfo<Visit>>() {
        visit.welcome();
    }
    Ok(client)
}
