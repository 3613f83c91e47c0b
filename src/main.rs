//! The `ringmq` command line.

mod allocator;
mod commands;

use std::process::ExitCode;

use clap::{CommandFactory, Parser, Subcommand};

#[derive(Parser)]
#[command(version, about)]
struct Arguments {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Run a name server and a broker on loopback, with no settings needed
    Dev(commands::dev::Options),
    /// Run a broker
    Broker(commands::broker::Options),
    /// Run a name server, through which clients find brokers
    Namesrv(commands::namesrv::Options),
    #[command(flatten)]
    Client(Box<commands::client::Command>),
    /// Check, print or repair the files of a broker that has stopped
    #[command(subcommand)]
    Store(commands::store::Command),
    /// Check whether this machine suits a broker, and plan its cores. Changes nothing
    Doctor(commands::doctor::Options),
    /// Show, apply or undo a recipe of kernel settings
    Tune(commands::tune::Options),
    /// Print a script that makes a shell complete commands and options
    Completions(commands::completions::Options),
}

fn main() -> ExitCode {
    let result = match Arguments::parse().command {
        Command::Dev(options) => commands::dev::run(options),
        Command::Broker(options) => commands::broker::run(options),
        Command::Namesrv(options) => commands::namesrv::run(options),
        Command::Client(command) => command.run(),
        Command::Store(command) => commands::store::run(command),
        Command::Doctor(options) => commands::doctor::run(&options),
        Command::Tune(options) => commands::tune::run(&options),
        Command::Completions(options) => commands::completions::run(&options, Arguments::command()),
    };
    let is_logged = commands::serving::logs::finish(result.as_ref().err());
    match result {
        Ok(()) => ExitCode::SUCCESS,
        Err(_) if is_logged => ExitCode::FAILURE,
        Err(error) => {
            format!("error: {error:#}").lines().for_each(commands::terminal::note);
            ExitCode::FAILURE
        }
    }
}
