//! A private network whose machines share one limited link to the calling thread's own.

use std::{
    net::{IpAddr, Ipv4Addr, SocketAddr, TcpListener, TcpStream},
    path::Path,
    process::Command,
    sync::mpsc::{self, Sender},
    thread,
    time::Duration,
};

use anyhow::{Context, Result, anyhow, ensure};
use gleaner_bench::lab::output;
use rustix::thread::{UnshareFlags, gettid};

use super::namespace::{enter, private_network};

/// Where the calling thread's processes are to be reached.
pub(crate) const HEAD: SocketAddr = SocketAddr::new(IpAddr::V4(Ipv4Addr::new(10, 0, 0, 1)), 7420);

/// All of it goes when the calling thread and the machines' processes do.
pub(crate) struct Network {
    /// The thread whose namespace has the switch, and the channel whose closing ends it.
    switch: (i32, Sender<()>),
    machines: u16,
}

fn run(line: &str) -> Result<()> {
    let mut words = line.split(' ');
    output(Command::new(words.next().unwrap_or_default()).args(words)).map(drop).with_context(|| format!("`{line}`"))
}

impl Network {
    /// Moves the calling thread into a network of its own.
    pub(crate) fn new(bits_per_second: u64) -> Result<Self> {
        // The bucket holds 2 ms, and the queue 10 ms.
        let limit = move |device: &str| {
            let burst = (bits_per_second / 8 / 500).max(3000);
            run(&format!("tc qdisc add dev {device} root tbf rate {bits_per_second} burst {burst} latency 10ms"))
        };
        private_network(0)?;
        let (head, (ready, made), (keep, kept)) = (gettid().as_raw_pid(), mpsc::channel(), mpsc::channel());
        thread::spawn(move || {
            let switch = || {
                enter(UnshareFlags::NEWNET)?;
                run("ip link add name switch up type bridge")?;
                run(&format!("ip link add name trunk up master switch type veth peer name eth0 netns {head}"))?;
                limit("trunk").map(|()| gettid().as_raw_pid())
            };
            _ = ready.send(switch());
            _ = kept.recv();
        });
        let switch = (made.recv()??, keep);
        run(&format!("ip address add {}/8 dev eth0", HEAD.ip()))?;
        run("ip link set eth0 up")?;
        limit("eth0")?;
        Ok(Self { switch, machines: 0 })
    }

    /// Calls `start` on a new machine. It finds `hidden` empty, and can send nothing but UDP to
    /// [`HEAD`], so nobody can connect to it.
    pub(crate) fn add<T: Send>(&mut self, hidden: &Path, start: impl FnOnce() -> Result<T> + Send) -> Result<T> {
        self.machines += 1;
        let (switch, number) = (self.switch.0, self.machines);
        let address = Ipv4Addr::new(10, 0, (number / 200) as u8, 2 + (number % 200) as u8);
        let (ask, asked) = mpsc::channel();
        let (answer, answered) = mpsc::channel();
        let machine = move || {
            enter(UnshareFlags::NEWNET | UnshareFlags::NEWNS)?;
            run("mount --make-rprivate /")?;
            output(Command::new("mount").args(["-t", "tmpfs", "tmpfs"]).arg(hidden))?;
            ensure!(hidden.read_dir()?.next().is_none(), "{} can still be seen", hidden.display());
            run(&format!("ip link add name eth0 type veth peer name port{number} netns {switch}"))?;
            run(&format!("nsenter --net=/proc/{switch}/ns/net ip link set port{number} up master switch"))?;
            run(&format!("ip address add {address}/8 dev eth0"))?;
            run("ip link set eth0 up")?;

            let listener = TcpListener::bind((address, 0))?;
            let is_reached = |patience| -> Result<bool> {
                ask.send((listener.local_addr()?, patience))?;
                Ok(answered.recv()?)
            };
            ensure!(is_reached(Duration::from_secs(5))?, "the machine is not on the network");
            run(&format!("ip rule add pref 1 to {} ipproto udp dport {} lookup main", HEAD.ip(), HEAD.port()))?;
            run("ip rule add pref 2 iif lo prohibit")?;
            ensure!(!is_reached(Duration::from_millis(200))?, "the machine still accepts connections");
            start()
        };
        thread::scope(|scope| {
            let machine = scope.spawn(machine);
            for (listener, patience) in asked {
                _ = answer.send(TcpStream::connect_timeout(&listener, patience).is_ok());
            }
            machine.join().map_err(|_| anyhow!("starting a machine panicked"))?
        })
    }
}
