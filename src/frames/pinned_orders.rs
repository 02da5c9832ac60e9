//! Holds the order of windows and the saved positions to `tests/fixtures/orders.v1`.
//!
//! The fixture was written by the release that defined `ncfeed-position/1`. Never regenerate it: if
//! a line fails, positions that users have saved no longer resume. Most cases are only planned, so
//! budgets of many GiB cost nothing. Budgets that differ by one byte lie on either side of a change
//! of order.

#[cfg(test)]
mod tests {
    use std::collections::HashMap;
    use std::path::Path;

    use crate::frames::budget::fit::fit;
    use crate::frames::order::position::{Cursor, Fingerprints};
    use crate::frames::order::shuffle_budget::{ShuffleBudget, slot_bytes};
    use crate::frames::prefetch::schedule::Schedule;
    use crate::frames::sample::resolve::plan_single_stack;
    use crate::frames::start::StartPlan;
    use crate::{
        Device, Error, Frames, FramesBuilder, Inflate, Output, Position, Result, Series, Shuffle,
        Span,
    };

    const FIXTURE: &str = "tests/fixtures/orders.v1";
    /// Each position was saved after this many windows of epoch 1.
    const WINDOWS_BEFORE_SAVING: usize = 3;

    #[derive(Clone, Copy)]
    enum Storage {
        Classic,
        Contiguous,
        Uncompressed { chunk_steps: usize },
        Deflated { chunk_steps: usize },
        Static,
    }

    /// A variable in files of its own. No values are written, so large frames take no disk space.
    struct Variable {
        name: &'static str,
        frame_shape: [usize; 3],
        steps_per_file: Vec<usize>,
        storage: Storage,
    }

    fn archive(name: &str) -> Vec<Variable> {
        use Storage::{Classic, Contiguous, Static};
        let deflated = |chunk_steps| Storage::Deflated { chunk_steps };
        let variable = |name, frame_shape, steps_per_file: &[usize], storage| Variable {
            name,
            frame_shape,
            steps_per_file: steps_per_file.into(),
            storage,
        };
        match name {
            "contiguous" => vec![variable("a", [1, 19, 36], &[40; 5], Contiguous)],
            "uncompressed" => {
                vec![variable("a", [2, 30, 50], &[64; 3], Storage::Uncompressed { chunk_steps: 8 })]
            }
            "chunked" => vec![variable("a", [3, 37, 48], &[24; 8], deflated(4))],
            "deep" => vec![variable("a", [1, 181, 360], &[124, 112, 124], deflated(124))],
            "uneven" => vec![variable("a", [1, 45, 90], &[1, 50, 3, 0, 17, 120, 2], deflated(7))],
            "long" => vec![variable("a", [1, 2, 3], &[8300], Contiguous)],
            "tiny-files" => vec![variable("a", [1, 4, 8], &[1; 800], Classic)],
            "short-files" => vec![variable("a", [1, 300, 300], &[2; 260], Contiguous)],
            "mixed" => vec![
                variable("a", [1, 7, 9], &[70, 70], deflated(7)),
                variable("b", [3, 7, 9], &[70, 70], deflated(7)),
                variable("c", [2, 7, 9], &[35; 4], deflated(5)),
                variable("d", [1, 7, 9], &[140], Contiguous),
                variable("mask", [5, 7, 9], &[0], Static),
            ],
            "large" => vec![variable("a", [1, 721, 1440], &[240; 4], deflated(1))],
            "large-deep" => vec![variable("a", [1, 721, 1440], &[372; 3], deflated(186))],
            "large-mixed" => vec![
                variable("a", [13, 721, 1440], &[24; 6], deflated(2)),
                variable("b", [1, 721, 1440], &[144], deflated(36)),
                variable("mask", [20, 721, 1440], &[0], Static),
            ],
            _ => panic!("there is no archive {name}"),
        }
    }

    impl Variable {
        fn write_files(&self, folder: &Path) -> netcdf::Result<()> {
            let mut first_step = 0;
            for (number, &steps) in self.steps_per_file.iter().enumerate() {
                let path = folder.join(format!("{}{number}.nc", self.name));
                self.write_file(&path, first_step, steps)?;
                first_step += steps;
            }
            Ok(())
        }

        fn write_file(&self, path: &Path, first_step: usize, steps: usize) -> netcdf::Result<()> {
            let format = match self.storage {
                Storage::Classic => netcdf::Options::_64BIT_OFFSET,
                _ => netcdf::Options::NETCDF4,
            };
            let mut file = netcdf::create_with(path, format)?;
            let level = format!("level_{}", self.name);
            let mut dimensions = vec![&*level, "y", "x"];
            for (name, len) in dimensions.iter().zip(self.frame_shape) {
                file.add_dimension(name, len)?;
            }
            if !matches!(self.storage, Storage::Static) {
                dimensions.insert(0, "time");
                file.add_dimension("time", steps)?;
                let mut time = file.add_variable::<f64>("time", &["time"])?;
                time.put_attribute("units", "hours since 2020-01-01")?;
            }
            let mut variable = file.add_variable::<f32>(self.name, &dimensions)?;
            if let Storage::Uncompressed { chunk_steps } | Storage::Deflated { chunk_steps } =
                self.storage
            {
                let [_, rows, columns] = self.frame_shape;
                let chunk = [chunk_steps.min(steps).max(1), 1, rows.min(200), columns.min(200)];
                variable.set_chunking(&chunk)?;
            }
            if matches!(self.storage, Storage::Deflated { .. }) {
                variable.set_compression(1, true)?;
            }
            file.enddef()?;
            if steps > 0 {
                // The times have a gap after every 50 steps.
                let hour = |step: usize| (step + step / 50 * 5) as f64;
                let hours: Vec<f64> = (first_step..first_step + steps).map(hour).collect();
                file.variable_mut("time").unwrap().put_values(&hours, 0..steps)?;
            }
            Ok(())
        }
    }

    /// The archives that have been written so far, each with a builder for all its variables.
    #[derive(Default)]
    struct Archives(HashMap<String, (tempfile::TempDir, FramesBuilder)>);

    impl Archives {
        fn builder(&mut self, name: &str) -> FramesBuilder {
            let (_, builder) = self.0.entry(name.into()).or_insert_with(|| {
                let folder = tempfile::tempdir().unwrap();
                let variables = archive(name);
                for variable in &variables {
                    variable.write_files(folder.path()).unwrap();
                }
                let builder = Frames::builder(&Series::open(folder.path()).unwrap())
                    .variables(variables.iter().map(|variable| variable.name))
                    .device(Device::host());
                (folder, builder)
            });
            builder.clone()
        }
    }

    /// The left side of a line of the fixture: an archive, and then options as `key=value`.
    struct Case {
        builder: FramesBuilder,
        batch_size: Option<usize>,
        /// Every n-th used step counts as unreadable.
        bad_step_interval: Option<usize>,
    }

    impl Case {
        fn parse(text: &str, archives: &mut Archives) -> Self {
            let mut words = text.split(' ');
            let mut builder = archives.builder(words.next().unwrap());
            let mut batch_size = None;
            let mut bad_step_interval = None;
            for word in words {
                let (key, value) = word.split_once('=').unwrap();
                let numbers: Vec<usize> = value.split(',').map(|n| n.parse().unwrap()).collect();
                match (key, &numbers[..]) {
                    ("blocks" | "exact", &[seed]) => {
                        builder = builder.shuffle(key.parse().unwrap(), seed as u64);
                    }
                    ("memory", &[bytes]) => builder = builder.memory(bytes),
                    ("window", &[len, spacing, hop]) => {
                        builder = builder.window(len).spacing(spacing).hop(hop);
                    }
                    ("steps", &[start, stride]) => {
                        builder = builder.steps(Span::from(start..).step_by(stride));
                    }
                    ("list", &[len, stride, modulus]) => {
                        builder = builder.step_list((0..len).map(|n| n * stride % modulus));
                    }
                    ("rows", &[rows]) => builder = builder.select("y", 0..rows),
                    ("f16", [1]) => builder = builder.output(Output::F16),
                    ("shard", &[rank, world_size]) => builder = builder.shard(rank, world_size),
                    ("equal_shards", [0]) => builder = builder.equal_shards(false),
                    ("skip_gaps", [1]) => builder = builder.skip_gaps(true),
                    ("reverse", [1]) => builder = builder.reverse(true),
                    ("looping", [1]) => builder = builder.looping(true),
                    ("reuse", [0]) => builder = builder.reuse_between_epochs(false),
                    ("batch", &[size]) => batch_size = Some(size),
                    ("bad", &[interval]) => bad_step_interval = Some(interval),
                    _ => panic!("there is no option {word}"),
                }
            }
            Self { builder, batch_size, bad_step_interval }
        }

        /// The right side of the line: a hash of two epochs and a position, or the refusal.
        fn outcome(&self) -> String {
            let (mut schedule, fingerprints) = match self.plan() {
                Ok(planned) => planned,
                Err(Error::OverBudget { needed, .. }) => return format!("needs {needed}"),
                Err(error) => panic!("{error}"),
            };
            if let Some(interval) = self.bad_step_interval {
                for index in (0..schedule.sources.lead().used_steps.len()).step_by(interval) {
                    (0..2).for_each(|epoch| schedule.mark_bad_step(epoch, 0, index));
                }
            }
            // FNV-1a, over the first step of each window.
            let mut hash: u64 = 0xcbf2_9ce4_8422_2325;
            for epoch in 0..2 {
                schedule.go_to(Cursor::start_of(epoch), schedule.is_reversed());
                while let Some(next) = schedule.peek(0).filter(|next| next.epoch() == epoch) {
                    let step = schedule.sources.lead().first_step(next.window);
                    hash = (hash ^ step as u64).wrapping_mul(0x100_0000_01b3);
                    schedule.advance();
                }
            }
            schedule.go_to(Cursor::start_of(1), schedule.is_reversed());
            for _ in 0..WINDOWS_BEFORE_SAVING {
                schedule.peek(0);
                schedule.advance();
            }
            format!("{hash:016x} {}", schedule.position(schedule.cursor(), fingerprints))
        }

        fn plan(&self) -> Result<(Schedule, Fingerprints)> {
            let builder = &self.builder;
            let start = plan_start(builder, self.batch_size)?;
            let order = fit(&start.request())?.order;
            let fingerprints =
                Fingerprints::new(&start.order.channels, &start.order.sources, &order);
            let schedule =
                Schedule::new(start.order.sources, order, builder.looping, builder.reverse);
            Ok((schedule, fingerprints))
        }

        /// Builds the real iterator, and has it resume `position`.
        fn resume(self, position: &Position) -> Result<()> {
            match self.batch_size {
                Some(size) => self.builder.batches(size)?.resume(position),
                None => self.builder.build()?.resume(position),
            }
        }
    }

    fn plan_start(builder: &FramesBuilder, batch_size: Option<usize>) -> Result<StartPlan> {
        let resolved = builder.resolve()?;
        let plan_batches = |size| {
            let samples = plan_single_stack(&resolved.buffer_plan.channels, &resolved.sources)?;
            builder.plan_batches(&resolved, samples, size)
        };
        let batch_plan = batch_size.map(plan_batches).transpose()?;
        Ok(builder.plan_start(resolved, batch_plan.as_ref()))
    }

    #[test]
    fn orders_and_positions_are_those_of_format_1() {
        let fixture = std::fs::read_to_string(FIXTURE).unwrap();
        let mut archives = Archives::default();
        let mut resumed = 0;
        for (number, line) in fixture.lines().enumerate() {
            let (options, expected) = line.split_once(" => ").unwrap();
            let mut case = Case::parse(options, &mut archives);
            // These options must have no effect on the order.
            case.builder = case.builder.threads([1, 2, 5][number % 3]).reads(1 + number % 7);
            // A job that the default budget cannot hold gets a larger one, unless that budget is stated.
            if expected.starts_with("needs") && !options.contains("memory=") {
                case.builder = case.builder.memory(4 << 30);
            }
            assert_eq!(case.outcome(), expected, "{options}");

            let is_small = options.starts_with("mixed ") || options.starts_with("uneven ");
            let (_, position) = expected.split_once(' ').unwrap();
            if is_small && !expected.starts_with("needs") {
                case.resume(&position.parse().unwrap()).expect(options);
                resumed += 1;
            }
        }
        assert!(fixture.lines().count() > 500 && resumed > 50, "{FIXTURE} has lost lines");
    }

    /// The shuffle counts slots by fixed allowances. It keeps to the budget only if the real staging,
    /// slots and batches need no more than is allowed for them.
    #[test]
    fn real_allocations_stay_within_the_allowances_of_a_block_wise_shuffle() {
        let mut archives = Archives::default();
        for archive in ["mixed", "large-mixed", "deep"] {
            let shuffled = archives.builder(archive).window(2).shuffle(Shuffle::Blocks, 0);
            for budget in (17..36).map(|power| 1usize << power) {
                for (threads, inflate) in
                    [(1, Inflate::Cpu), (16, Inflate::Gpu), (1000, Inflate::Cpu)]
                {
                    let builder = shuffled.clone().memory(budget).threads(threads).inflate(inflate);
                    assert_within_allowances(&builder, budget);
                }
            }
        }
    }

    fn assert_within_allowances(builder: &FramesBuilder, budget: usize) {
        let start = plan_start(builder, Some(3)).unwrap();
        let resolved = &start.resolved;
        let channels = &resolved.buffer_plan.channels;
        let frame_bytes: usize = channels.iter().map(|channel| channel.frame_bytes()).sum();
        let allowed =
            ShuffleBudget::new(budget, channels, 3 * builder.window_shape.len * frame_bytes);
        let overhead_bytes =
            resolved.buffer_plan.overhead_bytes() + start.request().batch_buffer_bytes;
        assert!(overhead_bytes <= allowed.overhead_bytes, "{overhead_bytes} of {budget}");

        let Ok(fitted) = fit(&start.request()) else {
            assert!(budget < 1 << 33, "{budget} bytes are enough for any of the archives");
            return;
        };
        for (group, plan) in resolved.groups.iter().zip(&fitted.plan.rings) {
            assert!(plan.ring.slot_bytes <= slot_bytes(channels, group, plan.ring.slot_steps));
        }
        assert!(fitted.plan.bytes() + overhead_bytes <= budget);
    }
}
