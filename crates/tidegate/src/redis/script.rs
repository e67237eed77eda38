//! Lua scripts, sent by their hash and in full only to a server that lacks them.

use redis::aio::MultiplexedConnection;
use redis::{Arg, Cmd, ErrorKind, RedisResult, ServerErrorKind, Value};

/// A Lua script for [`RedisStore::eval`](super::RedisStore::eval).
#[derive(Debug)]
pub struct Script {
    source: &'static str,
    hash: String,
}

impl Script {
    /// Hashes `source`.
    pub fn new(source: &'static str) -> Self {
        Self { source, hash: redis::Script::new(source).get_hash().to_owned() }
    }

    /// The start of a call, to which the keys and then the arguments are added.
    pub(super) fn call(&'static self, key_count: usize, arguments: usize, bytes: usize) -> Request {
        let mut command = Cmd::with_capacity(arguments + 3, bytes + 64);
        command.arg("EVALSHA").arg(&self.hash).arg(key_count);
        Request { command, script: Some(self) }
    }
}

/// A command, and the script that it calls if it is an `EVALSHA`.
pub(super) struct Request {
    pub command: Cmd,
    pub script: Option<&'static Script>,
}

impl Request {
    /// Runs the command at most once. `asking` follows an `ASK` redirect.
    pub(super) async fn send(
        &self,
        connection: &mut MultiplexedConnection,
        asking: bool,
    ) -> RedisResult<Value> {
        match (send(&self.command, connection, asking).await, self.script) {
            // Nothing ran. EVAL, unlike SCRIPT LOAD, goes by key through a proxy too.
            (Err(error), Some(script))
                if error.kind() == ErrorKind::Server(ServerErrorKind::NoScript) =>
            {
                let mut in_full = redis::cmd("EVAL");
                in_full.arg(script.source);
                for argument in self.command.args_iter().skip(2) {
                    if let Arg::Simple(bytes) = argument {
                        in_full.arg(bytes);
                    }
                }
                send(&in_full, connection, asking).await
            }
            (result, _) => result,
        }
    }
}

async fn send(
    command: &Cmd,
    connection: &mut MultiplexedConnection,
    asking: bool,
) -> RedisResult<Value> {
    let reply = if asking {
        let mut pair = redis::pipe();
        pair.cmd("ASKING").add_command(command.clone());
        connection.send_packed_commands(&pair, 0, 2).await?.pop().unwrap_or(Value::Nil)
    } else {
        connection.send_packed_command(command).await?
    };
    match reply {
        Value::ServerError(error) => Err(error.into()),
        value => Ok(value),
    }
}
