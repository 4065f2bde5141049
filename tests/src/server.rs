//! A real HTTP server on loopback, whose every answer a test writes.

use std::collections::HashMap;
use std::io::{BufRead, BufReader, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::Instant;

/// What a client asked for.
#[derive(Clone, Debug)]
pub struct Request {
    /// How many requests for the same target came before it.
    pub number: usize,
    /// Such as `GET`.
    pub method: String,
    /// A path, or a whole address if the server stands in for a proxy.
    pub target: String,
    /// When it arrived.
    pub time: Instant,
    headers: HashMap<String, String>,
}

impl Request {
    /// A header's value, by its name in lower case.
    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.get(name).map(String::as_str)
    }

    /// The first byte that `Range` asks for.
    pub fn offset(&self) -> Option<usize> {
        self.header("range")?.strip_prefix("bytes=")?.split('-').next()?.parse().ok()
    }
}

/// An answer, which need not be an honest one.
pub struct Reply {
    /// The status code.
    pub status: u16,
    /// Its headers, `Content-Length` among them.
    pub headers: Vec<(&'static str, String)>,
    /// What is sent, whatever the headers say.
    pub body: Vec<u8>,
    /// Whether the connection then stays open and silent, until the client leaves.
    pub stalls: bool,
}

impl Reply {
    /// An answer without a body.
    pub fn status(status: u16) -> Self {
        Self { status, headers: vec![("Content-Length", "0".to_owned())], body: Vec::new(), stalls: false }
    }

    /// `bytes` from `offset` on, as the version `etag`.
    pub fn from(offset: Option<usize>, bytes: &[u8], etag: &str) -> Self {
        let total = bytes.len();
        let (reply, body) = match offset {
            None => (Self::status(200), bytes),
            Some(start) if start >= total => {
                (Self::status(416).with("Content-Range", format!("bytes */{total}")), &[][..])
            }
            Some(start) => (
                Self::status(206).with("Content-Range", format!("bytes {start}-{}/{total}", total - 1)),
                &bytes[start..],
            ),
        };
        Self { body: body.to_vec(), ..reply }.with("Content-Length", body.len()).with("ETag", etag)
    }

    /// What a correct server says.
    pub fn honest(request: &Request, bytes: &[u8], etag: &str) -> Self {
        Self::from(request.offset().filter(|_| request.header("if-range").is_none_or(|tag| tag == etag)), bytes, etag)
    }

    /// Sets a header.
    #[must_use]
    pub fn with(mut self, name: &'static str, value: impl ToString) -> Self {
        self.headers.retain(|(other, _)| *other != name);
        self.headers.push((name, value.to_string()));
        self
    }

    /// Drops the connection after at most `bytes` of the body.
    #[must_use]
    pub fn cut(mut self, bytes: usize) -> Self {
        self.body.truncate(bytes);
        self
    }
}

/// It runs until the test process ends.
pub struct Server {
    port: u16,
    log: Arc<Mutex<Vec<Request>>>,
}

impl Server {
    /// Serves each connection on a thread of its own.
    pub fn start(answer: impl Fn(&Request) -> Reply + Send + Sync + 'static) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").expect("a free port");
        let server = Self { port: listener.local_addr().expect("an address").port(), log: Arc::default() };
        let log = server.log.clone();
        let answer = Arc::new(answer);
        thread::spawn(move || {
            for stream in listener.incoming().flatten() {
                let log = log.clone();
                let answer = answer.clone();
                thread::spawn(move || serve(stream, &log, &*answer));
            }
        });
        server
    }

    /// The address of `path`.
    pub fn url(&self, path: &str) -> String {
        format!("http://127.0.0.1:{}{path}", self.port)
    }

    /// Every request so far.
    pub fn requests(&self) -> Vec<Request> {
        self.log.lock().expect("a sound log").clone()
    }
}

fn serve(mut stream: TcpStream, log: &Mutex<Vec<Request>>, answer: &dyn Fn(&Request) -> Reply) -> Option<()> {
    let mut lines = BufReader::new(stream.try_clone().ok()?).lines().map_while(Result::ok);
    let first = lines.next()?;
    let [method, target, ..] = first.split(' ').collect::<Vec<_>>()[..] else { return None };
    let header = |line: String| line.split_once(": ").map(|(name, value)| (name.to_lowercase(), value.to_owned()));
    let headers = lines.by_ref().map_while(header).collect();
    let request = {
        let mut log = log.lock().ok()?;
        let number = log.iter().filter(|earlier| earlier.target == target).count();
        log.push(Request { number, method: method.into(), target: target.into(), time: Instant::now(), headers });
        log.last()?.clone()
    };
    let Reply { status, headers, body, stalls } = answer(&request);
    let headers: String = headers.iter().map(|(name, value)| format!("{name}: {value}\r\n")).collect();
    let head = format!("HTTP/1.1 {status} Test\r\nConnection: close\r\n{headers}\r\n");
    stream.write_all(&[head.as_bytes(), if method == "HEAD" { &[] } else { &body }].concat()).ok()?;
    stalls.then(|| lines.for_each(drop))
}
