//! Who may call, and as what.

use kfarm_transport::{Token, TokenError, USER_HEADER};
use std::collections::HashMap;
use std::sync::Arc;
use tonic::service::Interceptor;
use tonic::{Request, Status};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    Client,
    /// A client that may also give the farm the results of its own compiles, for all clients to use.
    Publisher,
    /// Only an agent can write the result of an action.
    Agent,
}

impl Role {
    fn includes(self, other: Self) -> bool {
        self == other || (self, other) == (Self::Publisher, Self::Client)
    }
}

#[derive(Clone, Debug)]
pub(super) struct Holder {
    role: Role,
    /// The holder's name. A token that many share has none.
    name: Option<String>,
}

/// Tokens are looked up by their hash, so the time that takes says nothing about them.
#[derive(Clone, Default)]
pub struct Tokens(Arc<HashMap<blake3::Hash, Holder>>);

/// No message holds any part of a token.
#[derive(Debug, thiserror::Error)]
pub enum TokensError {
    #[error(transparent)]
    Token(#[from] TokenError),
    #[error(
        "line {0} of the tokens file is not `client`, `publisher` or `agent`, a name and a token"
    )]
    Line(usize),
    #[error("the tokens file holds no token")]
    Empty,
    #[error("one token is given twice; a client that held an agent's token could write results")]
    Twice,
}

impl Tokens {
    pub fn add(
        &mut self,
        role: Role,
        name: Option<&str>,
        token: &Token,
    ) -> Result<(), TokensError> {
        let holder = Holder {
            role,
            name: name.map(str::to_owned),
        };
        let hash = blake3::hash(token.header().as_bytes());
        if Arc::make_mut(&mut self.0).insert(hash, holder).is_some() {
            return Err(TokensError::Twice);
        }
        Ok(())
    }

    /// Reads a file of named tokens. Blank lines and those that start with `#` are skipped.
    pub fn add_file(&mut self, text: &str) -> Result<(), TokensError> {
        let before = self.0.len();
        for (number, line) in (1..).zip(text.lines()) {
            let (role, name, token) = match line.split_whitespace().collect::<Vec<_>>()[..] {
                [] => continue,
                [first, ..] if first.starts_with('#') => continue,
                ["client", name, token] => (Role::Client, name, token),
                ["publisher", name, token] => (Role::Publisher, name, token),
                ["agent", name, token] => (Role::Agent, name, token),
                _ => return Err(TokensError::Line(number)),
            };
            self.add(
                role,
                Some(name),
                &Token::new(token, &format!("the token on line {number}"))?,
            )?;
        }
        if self.0.len() > before {
            Ok(())
        } else {
            Err(TokensError::Empty)
        }
    }

    /// Whether the value of an `authorization` header holds a client's token.
    pub fn admits_client(&self, header: &[u8]) -> bool {
        self.0
            .get(&blake3::hash(header))
            .is_some_and(|holder| holder.role.includes(Role::Client))
    }

    pub fn has(&self, role: Role) -> bool {
        self.0.values().any(|holder| holder.role.includes(role))
    }
}

impl Interceptor for Tokens {
    fn call(&mut self, mut request: Request<()>) -> Result<Request<()>, Status> {
        let holder = request
            .metadata()
            .get("authorization")
            .and_then(|header| self.0.get(&blake3::hash(header.as_bytes())));
        let holder = holder
            .ok_or_else(|| Status::unauthenticated("the token is missing or unknown"))?
            .clone();
        request.extensions_mut().insert(holder);
        Ok(request)
    }
}

/// The caller's name, if its token has the role.
pub(super) fn require<T>(request: &Request<T>, role: Role) -> Result<String, Status> {
    let Some(holder) = request
        .extensions()
        .get::<Holder>()
        .filter(|holder| holder.role.includes(role))
    else {
        let wanted = match role {
            Role::Client => "a client's",
            Role::Publisher => "a publisher's",
            Role::Agent => "an agent's",
        };
        return Err(Status::permission_denied(format!(
            "this call needs {wanted} token"
        )));
    };
    if let Some(name) = &holder.name {
        return Ok(name.clone());
    }
    let claimed = request
        .metadata()
        .get_bin(USER_HEADER)
        .and_then(|name| name.to_bytes().ok())
        .unwrap_or_default();
    // The blank keeps a claimed name apart from every token's name.
    Ok(format!("shared {}", String::from_utf8_lossy(&claimed)))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(text: &str) -> Result<Tokens, String> {
        let mut tokens = Tokens::default();
        tokens
            .add_file(text)
            .map_err(|error| error.to_string())
            .map(|()| tokens)
    }

    #[test]
    fn a_named_token_decides_the_role_and_the_name() {
        let mut tokens = read("# farm\r\n\r\nclient\tphysics  one\r\nagent nodes two").unwrap();
        let mut request = Request::new(());
        request
            .metadata_mut()
            .insert("authorization", "Bearer one".parse().unwrap());
        request.metadata_mut().insert_bin(
            USER_HEADER,
            tonic::metadata::BinaryMetadataValue::from_bytes(b"other"),
        );
        let request = tokens.call(request).unwrap();
        assert_eq!(require(&request, Role::Client).unwrap(), "physics");
        assert!(require(&request, Role::Agent).is_err());
    }

    #[test]
    fn errors_name_the_line_and_never_the_token() {
        let errors = [
            "client secret",
            "\nadmin a secret",
            "client a sécret",
            "client a secret\nagent b secret",
            "# only\rclient a secret",
        ];
        insta::assert_snapshot!(errors.map(|text| read(text).err().unwrap()).join("\n"));
    }
}
