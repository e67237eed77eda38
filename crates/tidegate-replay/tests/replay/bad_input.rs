//! Logs as people have them.

use std::io::Write;

use flate2::Compression;
use flate2::write::GzEncoder;

use super::*;

fn gzip(text: &str) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
    encoder.write_all(text.as_bytes()).unwrap();
    encoder.finish().unwrap()
}

fn csv() -> String {
    format!("time;ip;note\n{}", traffic(|at, client| format!("{};{client};ok", iso(at))))
}

fn json() -> String {
    traffic(|at, client| format!(r#"{{"time":"{}","ip":"{client}","note":"ok"}}"#, iso(at)))
}

fn skipped_lines(report: &Report) -> Vec<u64> {
    report.logs[0].skipped_lines.iter().map(|skipped| skipped.line).collect()
}

#[test]
fn line_ends_encodings_and_compression_change_nothing() {
    for log in [traffic(combined), json(), csv()] {
        let (first, second) = log.split_at(log.len() / 2);
        let latin_1 = log
            .replace("curl", "\0")
            .replace("ok", "\0")
            .bytes()
            .map(|byte| if byte == 0 { 0xe9 } else { byte })
            .collect();
        let variants: [Vec<u8>; 9] = [
            log.replace('\n', "\r\n").into(),
            log.replace('\n', "\r").into(),
            log.replace('\n', "\n\n  \n").into(),
            log.trim_end().into(),
            format!("\u{feff}{log}").into(),
            format!("\u{feff}{log}").encode_utf16().flat_map(u16::to_le_bytes).collect(),
            latin_1,
            gzip(&log),
            [gzip(first), gzip(second)].concat(),
        ];
        for variant in variants {
            assert_is_the_traffic(&run(TWO_A_MINUTE, variant), 0);
        }
    }
}

#[test]
fn stray_lines_are_counted_and_shown_by_number() {
    for log in [traffic(combined), json(), csv()] {
        let mut lines: Vec<&[u8]> = log.lines().map(str::as_bytes).collect();
        let endless = vec![b'x'; 3 << 20];
        lines.splice(2..2, [b"\xff\xfe\0 junk".as_slice(), b"{\"cut\":", &endless]);
        lines.push(b"2024/05/12 10:00:00 [error] 7#7: upstream timed out");
        let report = run(TWO_A_MINUTE, lines.join(&b'\n'));
        assert_is_the_traffic(&report, 4);
        assert_eq!(skipped_lines(&report), [3, 4, 5, lines.len() as u64]);
    }
}

#[test]
fn extra_fields_are_passed_over() {
    assert_is_the_traffic(
        &run(TWO_A_MINUTE, traffic(combined).replace('\n', " \"-\" rt=0.004 [x] \"y\"\n")),
        0,
    );
    assert_is_the_traffic(&run(TWO_A_MINUTE, csv().replace(";ok", ";ok;more;;")), 0);
}

#[test]
fn time_zones_may_be_mixed() {
    let log = traffic(combined)
        .replace("10:00:10 +0000", "03:00:10 -0700")
        .replace("10:00:59 +0000", "15:30:59 +0530");
    assert_is_the_traffic(&run(TWO_A_MINUTE, log), 0);
}

#[test]
fn a_spreadsheet_may_have_titles_empty_rows_and_quoted_line_breaks() {
    let table = csv().replace("ok\n", "\"two;\nlines\"\n;;\n");
    assert_is_the_traffic(
        &run(TWO_A_MINUTE, format!("sep=;\nAPI requests;;\nDate;12 May 2024;\n\n{table}")),
        0,
    );
}

#[test]
fn an_open_quote_costs_only_its_own_line() {
    let report = run(TWO_A_MINUTE, csv().replacen("ok\n", "ok\n\"cut;\n", 1));
    assert_is_the_traffic(&report, 1);
    assert_eq!(skipped_lines(&report), [3]);
}

#[test]
fn a_log_with_no_readable_line_is_an_error_that_names_the_formats() {
    for log in ["", "\n\n", "hello\nworld\n", "time,ip\n", "{\"msg\":\"started\"}\n"] {
        let error = try_replay(TWO_A_MINUTE, &[log], &Options::default()).unwrap_err().to_string();
        assert!(
            ["log1", "Combined", "JSON lines", "CSV"].iter().all(|word| error.contains(word)),
            "{error}"
        );
    }
}

#[test]
fn among_several_logs_one_may_be_empty_but_not_unreadable() {
    let log = traffic(combined);
    assert_is_the_traffic(&try_replay(TWO_A_MINUTE, &["", &log], &Options::default()).unwrap(), 0);
    let error = try_replay(TWO_A_MINUTE, &[&log, "hello"], &Options::default()).unwrap_err();
    assert!(error.to_string().starts_with("no readable line in log2"), "{error}");
}

#[test]
fn a_cut_archive_is_an_error_and_not_half_a_result() {
    let archive = gzip(&traffic(combined));
    let error = try_replay(TWO_A_MINUTE, &[&archive[..archive.len() - 12]], &Options::default())
        .unwrap_err();
    assert!(matches!(error, Error::Read { .. }), "{error}");
}

#[test]
fn a_date_that_reads_two_ways_is_not_guessed() {
    let log = format!(
        "time,ip\n{}",
        traffic(|at, client| format!("{},{client}", time(at, "%m/%d/%Y %T")))
    );
    let error = try_replay(TWO_A_MINUTE, &[&log], &Options::default()).unwrap_err().to_string();
    assert!(
        error.contains("line 2: `05/12/2024 10:00:00`") && error.contains("--time-format"),
        "{error}"
    );
    let options = Options { time_format: Some("%m/%d/%Y %T".into()), ..Options::default() };
    assert_is_the_traffic(&run_with(TWO_A_MINUTE, log, &options), 0);
}

#[test]
fn a_cost_that_reads_two_ways_is_not_guessed() {
    let rules = "rules: [{ name: llm, limit: 1000/minute, cost: { from: tokens } }]";
    let log = ["1200", "1.200", "1,200", "1 200 000", "0.125", "1.25"]
        .map(|cost| format!("{};{cost}\n", iso(0)));
    let report = run(rules, format!("time;tokens\n{}", log.concat()));
    assert_eq!((report.allowed, report.denied, skipped_lines(&report)), (2, 1, vec![3, 4, 5]));
    assert!(report.to_string().contains("`1.200` may mark thousands or a fraction"), "{report}");
}

#[test]
fn a_json_array_is_named_as_the_cause() {
    for log in ["[{\"time\":1715508000}]", "[\n  {\n    \"time\": 1715508000\n  }\n]"] {
        let error = try_replay(TWO_A_MINUTE, &[log], &Options::default()).unwrap_err().to_string();
        assert!(error.contains("line 1: a JSON array"), "{error}");
    }
}

#[test]
fn damage_anywhere_in_a_log_causes_no_panic() {
    let mut random = fastrand::Rng::with_seed(6);
    for log in [traffic(combined), json(), csv()] {
        for _ in 0..100 {
            let mut bytes = log.clone().into_bytes();
            for _ in 0..6 {
                let at = random.usize(..bytes.len());
                bytes[at] = random.choice(*b"\"\\[]{},;: \n9-\xc3\xff").unwrap();
            }
            match try_replay(
                TWO_A_MINUTE,
                &[bytes],
                &Options { suggest: true, ..Options::default() },
            ) {
                Ok(report) => assert!(report.html().to_string().contains("per-address")),
                Err(error) => assert!(matches!(error, Error::Unreadable { .. }), "{error}"),
            }
        }
    }
}
