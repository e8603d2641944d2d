//! Where shards listen, and where clients are told to find them.

use std::net::{SocketAddr, TcpListener, ToSocketAddrs};

use anyhow::{Context, Result, bail, ensure};
use socket2::{Domain, Socket, Type};
use stoa_engine::catalog::Endpoint;
use stoa_engine::cluster::Address;

pub(super) const SHARD_MARK: &str = "{shard}";
const BACKLOG: i32 = 4096;

/// Splits `HOST`, `HOST:PORT` or `[IPv6]:PORT`.
pub(super) fn split(text: &str) -> Result<(&str, Option<u16>)> {
    let (host, port) = match text.rsplit_once(':') {
        Some((host, port)) if !host.contains(':') || host.ends_with(']') => (
            host,
            Some(
                port.parse()
                    .with_context(|| format!("{text:?} does not end in a port from 0 to 65535"))?,
            ),
        ),
        _ => (text, None),
    };
    let host = host.trim_matches(['[', ']']);
    ensure!(
        !host.is_empty() && host.len() < 256 && !host.contains(['/', ' ']),
        "{text:?} is not HOST:PORT"
    );
    Ok((host, port))
}

/// Pairs each `--listen` with its `--advertise`.
pub(crate) fn endpoints(listen: &[String], advertise: &[String]) -> Result<Vec<Endpoint>> {
    ensure!(
        advertise.is_empty() || advertise.len() == listen.len(),
        "give one --advertise for each --listen, in the same order, or none"
    );
    let pair = |(at, listen): (usize, &String)| Endpoint {
        listen: listen.clone(),
        advertise: advertise.get(at).cloned(),
    };
    Ok(listen.iter().enumerate().map(pair).collect())
}

/// Shard `n` gets the port plus `n`. Port 0 lets the kernel choose.
pub(super) fn resolve(text: &str, shard: u16) -> Result<SocketAddr> {
    let (host, Some(first)) = split(text)? else {
        bail!("{text:?} needs a host and a port, as in 127.0.0.1:9092")
    };
    let port = if first == 0 {
        0
    } else {
        first.checked_add(shard).context("the shards' ports run past 65535")?
    };
    let mut addresses: Vec<_> = (host, port)
        .to_socket_addrs()
        .with_context(|| format!("cannot resolve {host:?}"))?
        .collect();
    addresses.sort_by_key(SocketAddr::is_ipv6);
    addresses.first().copied().with_context(|| format!("{host:?} has no address"))
}

pub(super) fn listen(address: SocketAddr) -> std::io::Result<TcpListener> {
    let socket = Socket::new(Domain::for_address(address), Type::STREAM, None)?;
    socket.set_reuse_address(true)?;
    socket.bind(&address.into())?;
    socket.listen(BACKLOG).map(|()| socket.into())
}

/// `{shard}` in the host gives each shard a name of its own, and then all have the one given port.
pub(super) fn advertised(
    listen: &str,
    advertise: Option<&str>,
    shard: u16,
    bound: SocketAddr,
) -> Result<Address> {
    let Some(advertise) = advertise else {
        let machine = || {
            std::fs::read_to_string("/proc/sys/kernel/hostname")
                .context("this machine has no name; give --advertise")
        };
        let host = if bound.ip().is_unspecified() {
            machine()?.trim().to_owned()
        } else {
            split(listen)?.0.to_owned()
        };
        return Ok(Address { host, port: bound.port() });
    };
    let (host, port) = split(advertise)?;
    let port = match port {
        None => bound.port(),
        Some(port) if host.contains(SHARD_MARK) => port,
        Some(port) => port.checked_add(shard).context("the advertised ports run past 65535")?,
    };
    Ok(Address { host: host.replace(SHARD_MARK, &shard.to_string()), port })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_shard_advertises_an_address_of_its_own() {
        let bound = "127.0.0.1:9094".parse().unwrap();
        let address =
            |advertise| advertised("localhost:9092", advertise, 2, bound).unwrap().to_string();
        assert_eq!(address(None), "localhost:9094");
        assert_eq!(address(Some("kafka.example")), "kafka.example:9094");
        assert_eq!(address(Some("kafka.example:100")), "kafka.example:102");
        assert_eq!(address(Some("b{shard}.example:100")), "b2.example:100");
        assert_eq!(address(Some("[::1]:100")), "[::1]:102");
    }

    #[test]
    fn a_bad_address_is_refused() {
        for text in [":9092", "host:http", "host:70000", "http://host:1"] {
            assert!(split(text).is_err(), "{text}");
        }
    }
}
