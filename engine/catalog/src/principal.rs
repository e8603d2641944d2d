//! The sender of a request.

use std::net::{IpAddr, Ipv4Addr};
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use stoa_format::ViewId;

use crate::user::User;

/// The sender of a request.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Principal {
    pub(crate) view: ViewId,
    /// The name, and the ID that tells the user from a later one of that name.
    pub(crate) user: Option<(Arc<str>, [u8; 16])>,
    pub(crate) address: IpAddr,
    pub(crate) login_required: bool,
}

impl Principal {
    pub fn anonymous(view: ViewId, address: IpAddr, login_required: bool) -> Principal {
        Principal { view, user: None, address: address.to_canonical(), login_required }
    }

    /// The same client, once it has proved that it is `user`.
    pub fn as_user(&self, user: &User) -> Principal {
        Principal { user: Some((user.name.as_str().into(), user.id)), ..*self }
    }

    pub fn view(&self) -> ViewId {
        self.view
    }

    pub fn address(&self) -> IpAddr {
        self.address
    }

    pub fn user(&self) -> Option<&str> {
        self.user.as_ref().map(|(name, _)| &**name)
    }

    /// Whether it can do nothing but log in.
    pub fn must_log_in(&self) -> bool {
        self.login_required && self.user.is_none()
    }
}

/// Nobody, with no rights.
impl Default for Principal {
    fn default() -> Principal {
        Principal::anonymous(ViewId(0), Ipv4Addr::UNSPECIFIED.into(), true)
    }
}
