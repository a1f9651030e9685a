//! The API against its own description.

use super::*;

#[test]
fn every_answer_is_as_the_description_says_and_every_described_field_is_taken() {
    let jobs = job(
        "sync",
        "echo rows=1 > $LANCIO_RESULT; echo out",
        "every = '1h'; on_start = true; uses = 'erp'",
    ) + &job("step", "false", "after = 'sync'");
    let site = Site::new(&format!("pools.erp = 1\n{jobs}{WEB}"));
    let _daemon = site.start();
    site.wait_for_runs("step", 1);
    site.lancio("queue add q item").succeeded();
    let client = client(&site);
    let description = client.json("/api/openapi.json");
    let (mut schemas, mut compiler) = (boon::Schemas::new(), boon::Compiler::new());
    compiler.add_resource("http://lancio/api", description.clone()).unwrap();
    let mut check = |path: &str, method: &str, part: &str, value: &Value| {
        let path = path.replace('/', "~1").replace('{', "%7B").replace('}', "%7D");
        let place = format!(
            "http://lancio/api#/paths/{path}/{method}/{part}/content/application~1json/schema"
        );
        let schema = compiler.compile(&place, &mut schemas).unwrap();
        schemas.validate(value, schema).unwrap_or_else(|error| panic!("{place}: {error:#}"));
    };

    for (target, status) in [("sync", 200), ("nothing", 409)] {
        let order = json!({ "command": "pause", "target": target, "reason": "why" });
        check("/api/commands", "post", "requestBody", &order);
        check(
            "/api/commands",
            "post",
            &format!("responses/{status}"),
            &client.command(&order).json(status),
        );
    }
    let examples = json!({
        "job": "sync", "run": 1, "from": 0, "q": "s", "tag": "", "instance": 0, "state": "", "page": 1, "outcome": "",
        "failed": false, "since": "1h", "until": "2100-01-01", "before": 99, "limit": 5,
    });
    let paths = description["paths"].as_object().unwrap();
    for (path, operation) in paths.iter().filter_map(|(path, it)| Some((path, it.get("get")?))) {
        let fields =
            operation["parameters"].as_array().unwrap().iter().filter(|it| it["in"] == "query");
        let query: Vec<_> = fields
            .map(|it| format!("{}={}", text(&it["name"]), examples[text(&it["name"])]))
            .collect();
        let address = format!("{}?{}", path.replace("{id}", "1"), query.join("&").replace('"', ""));
        if operation["responses"]["200"]["content"]["text/plain"].is_object() {
            assert_eq!(client.get(&address).body, "out\n");
        } else {
            check(path, "get", "responses/200", &client.json(&address));
        }
        check(path, "get", "responses/default", &client.anonymous().get(&address).json(401));
    }
    let status = &description["components"]["schemas"]["JobStatus"]["required"];
    assert_eq!(
        status.as_array().unwrap().len(),
        client.json("/api/status")["jobs"][0].as_object().unwrap().len()
    );
    let manual = include_str!("../../../docs/api.md");
    assert!(paths.keys().all(|path| manual.contains(path.trim_end_matches("{id}"))));
}
